"""`nle generate`: a model's labels and explanations for a file of pairs, in this process."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from explaincheck import storage
from explaincheck.errors import InputError, RunError
from explaincheck.lineage.privacy import redact
from explaincheck.lineage.speaking import find_speaker
from explaincheck.lineage.workspace import Workspace
from explaincheck.nle.exchanges import Input
from explaincheck.nle.generation import predict
from explaincheck.nle.pairs import read_pairs
from explaincheck.nle.predictions import Prediction
from explaincheck.nle.speakers import Ours
from explaincheck.settings.loading import Flags, load_settings

PART = 512


class Generated(storage.Record):
    predictions: Path
    written: int
    skipped: dict[str, int]


def generate_explanations(
    data: str | Path,
    model: str | Path,
    output: str | Path,
    *,
    instances: int | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Generated:
    """Writes a new file for `score_explanations`, of the first `instances` pairs."""
    used = load_settings(Workspace().params, Flags.given(settings or {}))
    read, path = read_pairs(data, inputs_only=True), Path(output).expanduser().absolute()
    if path.exists():
        raise InputError(f"{path} exists. Name a new file with --output.")
    reference, folder = find_speaker(str(model), "any", used.prompt, used.endpoint)
    speaker, pairs = reference.open(folder, device=used.device), read.rows[:instances]
    if (
        isinstance(speaker, Ours)
        and "explanation" in speaker.model.card.shape.reads
        and not pairs[0].reasons
    ):
        raise InputError(f"{model} reads explanations, and {data} has none.")
    rows: list[Prediction] = []
    faults: list[str] = []
    for start in range(0, len(pairs), PART):
        progress(start, len(pairs))
        part = pairs[start : start + PART]
        if isinstance(speaker, Ours):
            rows += predict(speaker.model, part)
            continue
        try:
            answers = speaker.ask([Input(pair.premise, pair.hypothesis) for pair in part])
        except InputError:
            raise
        except Exception as error:  # the user's own function
            faults += [repr(error)] * len(part)
            continue
        faults += [one.error for one in answers if one.error]
        answered = ((p, one) for p, one in zip(part, answers, strict=True) if not one.error)
        rows += [Prediction(id=pair.id, **one._asdict()) for pair, one in answered]
    progress(len(pairs), len(pairs))
    try:
        if rows:
            storage.write_lines(path, rows)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    if faults:
        kept = f" The others are in {path}." * bool(rows)
        raise RunError(
            redact(f"{model} failed on {len(faults)} of {len(pairs)} pairs: {faults[0]}.{kept}")
        )
    return Generated(predictions=path, written=len(rows), skipped=read.skipped)
