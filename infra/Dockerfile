# One image for the driver, Ray's nodes and the servers, so that their versions agree.
#   docker build -f infra/Dockerfile -t explaincheck .
FROM python:3.11-slim-bookworm

# For a GPU, pass --build-arg TORCH_INDEX=https://pypi.org/simple
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu

# KubeRay's health probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY requirements.lock ./
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" "$(grep '^torch==' requirements.lock)"
COPY . ./
# Ray's default extra brings the agent that KubeRay probes.
RUN pip install --no-cache-dir -c requirements.lock ".[demo,hf,cluster]" "ray[default]"

RUN useradd --create-home --uid 1000 explaincheck && install -d -o explaincheck /workspace
USER 1000
WORKDIR /workspace
# Without this file, a Ray head asks cloud metadata addresses which cloud it is on.
RUN printf 'provider:\n  type: local\n' > /home/explaincheck/ray_bootstrap_config.yaml
ENV DO_NOT_TRACK=1 \
    DVC_NO_ANALYTICS=1 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    RAY_USAGE_STATS_ENABLED=0
CMD ["explaincheck", "--help"]
