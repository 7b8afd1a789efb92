# The settings of this workspace. Flags override them for one run.
seed: 0                          # Decides the split, the training and every sample.
device: cpu                      # Where testbeds train and run: cpu or cuda.

data:
  source: demo                   # A file, an s3:// address, or demo.
  text: null                     # The column of texts. Empty: find it.
  second: null                   # For pairs, the column of second texts.
  labels: []                     # Each label column gets its own testbeds.
  group: null                    # Rows equal in this column stay in one split.
  task: auto                     # auto, classes or rating.
  pool: null                     # Unlabelled texts to build the tests from too.
  held_out: 2000                 # Rows kept from training; at most a quarter.
  max_tokens: 256                # Longer texts are cut once.

testbed:
  kinds: [rcnn, sealed]          # Any of rcnn, sealed, contextual and transformer.
  seeds: []                      # One testbed for each. Empty: the run's seed.
  transformer_seeds: 1           # How many of the seeds the slow transformer gets.
  profile: small                 # small, or paper for Lei's settings.
  recipe: {}                     # Changes to the profile, such as {epochs: 5}.
  vectors: null                  # A GloVe or word2vec text file. Empty: learn.

test:
  instances: 200                 # The most texts in each test.
  precision: null                # Instead, draw texts until percentages are known to this many points.
  max_instances: null            # The most, with a precision.
  threshold: 0.1                 # A token is relevant if it moves the prediction this much.
  tolerance: 0.05                # Predictions this close count as the same.
  sufficiency: selection         # selection; or, to keep more texts, prediction or salvage.
  strict: false                  # Draw only texts that pass every check.
  removal: delete                # delete or occlude.
  exact_limit: 18                # The largest selection that gets exact Shapley values.
  excerpt_tokens: 14             # Exact answers for so many, where nothing is proven.
  reuse: []                      # Folders of finished tests, used instead of new.

explain:
  explainers: [lime, shap, l2x]  # The controls oracle and random are always added.
  samples: 10000                 # Model calls per explanation.
  custom: {}                     # Names of your own, such as {quick: {method: lime, samples: 500}}.
  curve: false                   # Also measure error against model calls, on exact answers.
  engine: true                   # false runs the testbeds as plain torch.

run:
  workers: null                  # For a local Ray. Empty: one per core.
  cpus_per_task: 1               # Also the threads that an explainer may use.
  gpus_per_task: 0               # For every task. With device cuda, 0 means 1.
  retries: 2                     # Further attempts at an instance that failed.
  timeout: 300                   # Seconds for one instance.
  patience: 600                  # Seconds to wait for a node that fits a task.
  error_budget: 0.05             # The share of an explainer's instances that may fail.

gate:
  baseline: null                 # A run to compare with: its id, or pinned.
  level: 0.05                    # The most chance of any false alarm.
  tolerances: {}                 # Changes too small to matter, such as {pct_misrank: 2}.
  ceilings: {}                   # Values that fail whatever the baseline.

lineage:
  remote: null                   # Where DVC pushes each run. Empty: DVC's default remote, if any.
  experiment: explaincheck       # The name in MLflow.
