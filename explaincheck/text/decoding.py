"""Bytes to text."""

from explaincheck.errors import InputError

_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
# The detector's default refuses French and Portuguese. This one still refuses Cyrillic or Chinese
# bytes read as accented letters.
_MOST_DISORDER = 1.0


def decode(path: str, content: bytes) -> tuple[str, tuple[str, ...]]:
    """The text, with every line ending as a line feed, and notes on how it was decoded."""
    notes: tuple[str, ...] = ()
    try:
        text = content.decode("utf-8")
    except UnicodeDecodeError as error:
        _refuse_damaged_utf8(path, content, error.start)
        text = None
    # Without a byte-order mark, English in UTF-16 is also valid UTF-8, with every other byte NUL.
    if text is None or "\0" in text[:4]:
        from charset_normalizer import from_bytes

        # Left to choose among all code pages, it takes Windows-1252 for one of its neighbours.
        encodings = ["utf_16", "cp1252"] if b"\0" not in content else _WIDE_ENCODINGS
        match = from_bytes(
            content, cp_isolation=encodings, threshold=_MOST_DISORDER, preemptive_behaviour=False
        ).best()
        if match is None or "\0" in (text := str(match)):
            raise InputError(
                f"{path} is not text in UTF-8, UTF-16 or Windows-1252, nor Parquet or xlsx. "
                "Save it as CSV in UTF-8."
            )
        if match.encoding == "cp1252":
            notes = ("The file is not UTF-8 and was read as Windows-1252: check its accents.",)
    # Fixed-width exports pad their cells with NUL.
    text = text.lstrip("\ufeff").replace("\0", "")
    return text.replace("\r\n", "\n").replace("\r", "\n"), notes


def _refuse_damaged_utf8(path: str, content: bytes, position: int) -> None:
    """One bad byte must not turn every accent of a UTF-8 file into two wrong letters."""
    if b"\0" in content:
        return
    text = content.decode("utf-8", "replace")
    damaged = text.count("\ufffd")
    intact = len(text) - len(text.encode("ascii", "ignore")) - damaged
    if intact >= damaged:
        line = content.count(b"\n", 0, position) + 1
        raise InputError(
            f"{path} is UTF-8 except for some bytes, the first on line {line}. "
            "Repair that line, or save the whole file in one encoding."
        )
