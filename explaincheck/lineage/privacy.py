"""Nothing leaves the machine unasked, and no credential is written down."""

import os
import re

SILENT = {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "RAY_USAGE_STATS_ENABLED": "0",
}
_SECRET_NAME = re.compile(r"SECRET|PASSWORD|TOKEN$|API_KEY|ACCESS_KEY|AUTH_STRING|WEBHOOK_URL")
_PASSWORD_IN_URL = re.compile(r"(://[^/:@\s]*):[^/\s]*@")
_USER_IN_URL = re.compile(r"(?<=://)[^/\s]*@")
# A shorter value could be any word of a message.
MIN_SECRET_LENGTH = 8


def silence_telemetry() -> None:
    os.environ.update(SILENT)


def without_password(url: str) -> str:
    """For an address that must still work when it is read back, which `redact` could spoil."""
    return _PASSWORD_IN_URL.sub(r"\1@", url)


def redact(text: str) -> str:
    """`text` without the environment's secrets, and without user names and passwords in URLs."""
    for name, value in os.environ.items():
        if len(value) >= MIN_SECRET_LENGTH and _SECRET_NAME.search(name):
            text = text.replace(value, f"<{name}>")
    return _USER_IN_URL.sub("", text)
