# resolve writes what each stage really uses: params.yaml under the last run's flags,
# with digests of the data, the code and the libraries.
stages:
  resolve:
    cmd: sh .dvc/run-stage resolve
    deps:
    - params.yaml
    outs:
    - pipeline/settings
    - pipeline/flags.json:
        persist: true
  ingest:
    cmd: sh .dvc/run-stage ingest
    deps:
    - pipeline/settings/ingest.json
    outs:
    - pipeline/datasets
  train:
    cmd: sh .dvc/run-stage train
    deps:
    - pipeline/settings/train.json
    - pipeline/datasets
    outs:
    - pipeline/testbeds
  prune:
    cmd: sh .dvc/run-stage prune
    deps:
    - pipeline/settings/prune.json
    - pipeline/datasets
    - pipeline/testbeds
    outs:
    - pipeline/tests
  explain:
    cmd: sh .dvc/run-stage explain
    deps:
    - pipeline/settings/explain.json
    - pipeline/datasets
    - pipeline/tests
    outs:
    - pipeline/attributions
  score:
    cmd: sh .dvc/run-stage score
    deps:
    - pipeline/settings/score.json
    - pipeline/tests
    - pipeline/attributions
    outs:
    - pipeline/scores
