"""Which column is the text, and which are labels."""

import re
from collections.abc import Sequence
from statistics import fmean

from explaincheck.errors import InputError
from explaincheck.text.labels import MISSING
from explaincheck.text.numerals import parse_number
from explaincheck.text.table import Column, Table, fold, quote, quote_all
from explaincheck.text.tokens import split_tokens

TEXT_NAMES = frozenset(
    {"text", "review", "reviewtext", "sentence", "content", "comment", "commenttext", "body"}
    | {"description", "document", "message", "tweet", "feedback"}
)
LABEL_NAMES = frozenset(
    {"label", "labels", "goldlabel", "class", "target", "y", "sentiment", "polarity"}
    | {"rating", "stars", "starrating", "score", "overall"}
)
PAIR_NAMES = (("premise", "hypothesis"), ("sentence1", "sentence2"), ("sentencea", "sentenceb"))
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|idx|index|uuid)|unnamed: \d+|__.*__|#)|.*[a-z]I[dD]")
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}")
_SAMPLE_ROWS = 500
_MOST_GUESSED_CLASSES = 100


def bare_name(name: str) -> str:
    """A name without case, spaces, hyphens or underscores: `Review Text` is `review_text`."""
    return re.sub(r"[ _-]", "", fold(name))


def find_column(table: Table, name: str, flag: str) -> Column:
    """The column that the user named with `flag`, by the closest spelling that matches."""
    for spell in (str.strip, fold, bare_name):
        found = [column for column in table.columns if spell(column.name) == spell(name)]
        if len(found) > 1:
            raise InputError(
                f"{table.path} has {len(found)} columns named {quote(name)}. Rename all but one."
            )
        if found:
            return _scalar(table, found[0])
    raise InputError(
        f"{table.path} has no column {quote(name)}. Give {flag} one of: {_names(table.columns)}."
    )


def usual_pair(table: Table, taken: Sequence[Column]) -> list[Column]:
    """The two columns of a pair, if they have usual names and no column is called a text."""
    free = {bare_name(column.name): column for column in _free(table, taken)}
    for names in () if free.keys() & TEXT_NAMES else PAIR_NAMES:
        if free.keys() >= set(names):
            return [free[name] for name in names]
    return []


def text_and_second(text: str | Sequence[str] | None) -> tuple[str | None, str | None]:
    """--text is given once, or twice for a pair."""
    names = [text] if isinstance(text, str) else list(text or ())
    if len(names) > 2:
        raise InputError(f"--text names one column, or the two of a pair, not {len(names)}.")
    return names[0] if names else None, names[1] if names[1:] else None


def choose_text(table: Table, taken: Sequence[Column]) -> tuple[Column, list[str]]:
    """The text column and notes on the choice. `taken` columns already have another job."""
    free = [column for column in _free(table, taken) if _holds_words(column)]
    candidates = [column for column in free if _holds_prose(column)]
    named = [column for column in free if bare_name(column.name) in TEXT_NAMES]
    candidates = candidates or named or free
    chosen = [column for column in candidates if column in named] or candidates
    # A usual name on a column of single words, beside sentences under another name.
    if named and chosen[0] not in named:
        candidates = chosen = [*named, *candidates]
    return _settle(table, "text", "--text", chosen, candidates)


def choose_label(table: Table, taken: Sequence[Column]) -> tuple[Column, list[str]]:
    """The label column and notes on the choice."""
    free = [column for column in _free(table, taken) if set(column.cells) != {""}]
    named = [column for column in free if bare_name(column.name) in LABEL_NAMES]
    candidates = [column for column in free if column in named or _holds_labels(column)] or free
    return _settle(table, "label", "--label", named or candidates, candidates)


def _settle(
    table: Table, role: str, flag: str, chosen: list[Column], candidates: list[Column]
) -> tuple[Column, list[str]]:
    if not chosen:
        raise InputError(
            f"{table.path} has no column that looks like a {role}; its columns are "
            f"{_names(table.columns)}. Add one, or name it with {flag}."
        )
    if len(chosen) > 1:
        raise InputError(
            f"{table.path} has several columns that could be the {role}: {_names(candidates)}. "
            f"Choose with {flag}" + (", once for each label." if role == "label" else ".")
        )
    column = _scalar(table, chosen[0])
    others = [other for other in candidates if other is not column]
    note = f"The {role} is {quote(column.name)}; {flag} could also name {_names(others)}."
    return column, [note] if others else []


def _free(table: Table, taken: Sequence[Column]) -> list[Column]:
    return [
        column
        for column in table.columns
        if not any(column is other for other in taken)
        and not _ID_NAME.fullmatch(column.name)
        # A usual name stays in, so that its list or object is reported rather than passed over.
        and (None not in column.cells or bare_name(column.name) in TEXT_NAMES | LABEL_NAMES)
    ]


def _scalar(table: Table, column: Column) -> Column:
    if None in column.cells:
        raise InputError(
            f"{table.place(column.cells.index(None))}: {quote(column.name)} holds a list or an "
            "object. Give each row a single text, name or number there."
        )
    return column


def _sample(column: Column) -> list[str]:
    """Cells from the whole length of a column, since files are often sorted."""
    cells = [cell for cell in column.cells if cell]
    return [fold(cell[:500]) for cell in cells[:: len(cells) // _SAMPLE_ROWS + 1]]


def _holds_words(column: Column) -> bool:
    cells = _sample(column)
    words = sum(
        any(map(str.isalpha, cell)) and not (parse_number(cell) or _DATE.match(cell))
        for cell in cells
    )
    return 2 * words > len(cells) or (bare_name(column.name) in TEXT_NAMES and not cells)


def _holds_prose(column: Column) -> bool:
    cells = [cell for cell in _sample(column) if "://" not in cell or " " in cell]
    lengths = [sum(token[0].isalpha() for token in split_tokens(cell)) for cell in cells]
    return bool(lengths) and fmean(lengths) >= (2 if bare_name(column.name) in TEXT_NAMES else 3)


def _holds_labels(column: Column) -> bool:
    cells = [cell for cell in _sample(column) if cell not in MISSING]
    distinct = set(cells)
    if len(distinct) < 2 or all(map(_DATE.match, distinct)):
        return False
    numbers = [number.value for cell in distinct if (number := parse_number(cell))]
    if 2 * len(numbers) > len(distinct):
        counts_rows = len(distinct) == len(cells) > 10 and all(n.is_integer() for n in numbers)
        return not counts_rows
    return len(distinct) <= min(_MOST_GUESSED_CLASSES, max(2, len(cells) // 2))


def _names(columns: Sequence[Column]) -> str:
    return quote_all(column.name for column in columns)
