"""Tells an operator's webhook about a night that went wrong."""

import os
import time
from collections.abc import Mapping
from urllib.parse import urlsplit

import httpx

from explaincheck.errors import InputError, RunError

# Such an address is itself a credential, so it is no setting, and no message repeats it.
VARIABLE = "EXPLAINCHECK_WEBHOOK_URL"
ATTEMPTS, TIMEOUT_SECONDS = 3, 10


def webhook_url() -> str | None:
    url = os.environ.get(VARIABLE) or None
    if url and not (urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname):
        raise InputError(f"The webhook ({VARIABLE}) must be an http:// or https:// address.")
    return url


def notify(message: Mapping[str, object]) -> None:
    """POST `message` as JSON, if a webhook is named."""
    url, fault = webhook_url(), ""
    if url is None:
        return
    for attempt in range(ATTEMPTS):
        time.sleep(attempt)
        try:
            response = httpx.post(url, json=message, timeout=TIMEOUT_SECONDS)
        except httpx.HTTPError as error:
            fault = type(error).__name__
            continue
        if response.is_success:
            return
        fault = f"status {response.status_code}"
    raise RunError(f"The webhook at {urlsplit(url).hostname} was not notified: {fault}.")
