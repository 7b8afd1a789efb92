"""Numbers as people write them in a cell: 4, 4.5, 4,5, 4/5, 80%, 4 stars."""

import math
import re
from dataclasses import dataclass

_NUMBER = re.compile(
    r"'?(?P<digits>[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?)"
    r" ?(?P<unit>%|stars?|(?:/|out of) ?\d+)?"
)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True, slots=True)
class Number:
    value: float
    unit: str
    # The decimal mark, if there is one, and whether it could be a thousands separator instead.
    mark: str
    may_be_thousands: bool


def parse_number(cell: str) -> Number | None:
    """Read a cell in lower case. Anything but a finite number gives None."""
    match = _NUMBER.fullmatch(cell.replace("\u2212", "-"))
    if match is None:
        return None
    digits = match["digits"]
    value = float(digits.replace(",", ".")) + 0.0  # The sum turns -0 into 0.
    if not math.isfinite(value):
        return None
    unit = (match["unit"] or "").replace("out of", "/").replace(" ", "")
    return Number(
        value,
        unit="" if unit.startswith("star") else unit,
        mark="," if "," in digits else "." if "." in digits else "",
        may_be_thousands=_THOUSANDS.fullmatch(digits) is not None,
    )


def format_number(value: float) -> str:
    return repr(value).removesuffix(".0")
