"""The one family of errors that the package raises on purpose."""

from typing import Any


class ExplaincheckError(Exception):
    """A fault whose message is complete: the command prints it without a traceback."""

    exit_status = 3


class InputError(ExplaincheckError, ValueError):
    """A file, setting or argument cannot be used. The message names the cause and the remedy."""

    exit_status = 2


class ModelError(ExplaincheckError):
    """A model gave an answer that cannot be right: the wrong shape, NaN, or one that varies."""


class ExplainerError(ExplaincheckError):
    """An explainer broke its contract."""


class RunError(ExplaincheckError):
    """A run could not finish. Finished work is kept, and the same command goes on from there."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        # The `Verification`, if the run got as far as its report.
        self.result = result
