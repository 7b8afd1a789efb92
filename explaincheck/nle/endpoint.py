"""A model behind an OpenAI-compatible address."""

import os
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import httpx
from pydantic import BaseModel, ConfigDict, Field

from explaincheck.errors import InputError
from explaincheck.nle.exchanges import Answer, Input
from explaincheck.nle.speakers import Prompt

SCHEMES = ("http://", "https://")
# Not OPENAI_API_KEY, which would then go to any address that is named.
KEY_VARIABLE = "EXPLAINCHECK_API_KEY"
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60.0
_REFUSALS = {
    401: f"Set {KEY_VARIABLE}.",
    403: f"Check {KEY_VARIABLE}.",
    404: "Check the address, which often ends in /v1, and endpoint.model.",
}


class Service(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    model: str = Field(default="default", description="Its name at that address.")
    version: str | None = Field(
        default=None, description="Answers are reused while this stays. Empty: for one UTC day."
    )
    timeout: float = Field(default=60, gt=0, le=1e6, description="Seconds for one reply.")
    retries: int = Field(default=3, ge=0, description="Further attempts, after growing pauses.")
    per_minute: float = Field(default=600, gt=0, description="The most requests, retries included.")
    at_once: int = Field(default=4, ge=1, le=256, description="Requests that may be open.")


class Endpoint:
    def __init__(self, address: str, service: Service, prompt: Prompt) -> None:
        self._url = address.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self._service, self._prompt = service, prompt
        self._lock, self._next = threading.Lock(), 0.0

    def ask(self, inputs: Sequence[Input]) -> list[Answer]:
        key, service = os.environ.get(KEY_VARIABLE), self._service
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        with httpx.Client(headers=headers, timeout=service.timeout) as client:
            pool = ThreadPoolExecutor(service.at_once)
            try:
                return list(pool.map(lambda given: self._answer(client, given), inputs))
            finally:
                pool.shutdown(cancel_futures=True)

    def _wait_for_a_turn(self) -> None:
        with self._lock:
            start = max(self._next, time.monotonic())
            self._next = start + 60 / self._service.per_minute
        time.sleep(max(0.0, start - time.monotonic()))

    def _answer(self, client: httpx.Client, given: Input) -> Answer:
        body = {
            "model": self._service.model,
            "messages": [{"role": "user", "content": self._prompt.about(given)}],
            "temperature": 0,
            "max_tokens": self._prompt.tokens,
        }
        fault, pause = "", 0.0
        for attempt in range(self._service.retries + 1):
            time.sleep(min(pause, LONGEST_PAUSE))
            self._wait_for_a_turn()
            pause = FIRST_PAUSE * 2**attempt
            try:
                response = client.post(self._url, json=body)
            except httpx.TimeoutException:
                fault = f"no reply within endpoint.timeout, {self._service.timeout:g} seconds"
                continue
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                fault = f"no connection ({type(error).__name__})"
                continue
            if (status := response.status_code) in _REFUSALS:
                raise InputError(f"{self._url} answers with status {status}. {_REFUSALS[status]}")
            if response.is_success:
                return self._read(response)
            # The key goes before the text is cut, or a part of it could stay.
            told = response.text.replace(os.environ.get(KEY_VARIABLE) or "\0", f"<{KEY_VARIABLE}>")
            fault = f"status {status}: {' '.join(told.split())[:150]}"
            if status < 500 and status not in (408, 429):
                break
            if (told := response.headers.get("Retry-After", "")).isdigit():
                pause = float(told)
        return Answer(error=fault)

    def _read(self, response: httpx.Response) -> Answer:
        try:
            return self._prompt.read(response.json()["choices"][0]["message"]["content"])
        except (ValueError, LookupError, TypeError, AttributeError):
            return Answer(error="a reply without choices[0].message.content")
