import os

from hypothesis import HealthCheck, settings

# Set on import, so that it holds during collection and in every subprocess.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")
