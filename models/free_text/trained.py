"""A trained model's folder, whatever its kind."""

from collections.abc import Sequence
from pathlib import Path

from safetensors import SafetensorError

from explaincheck import storage
from explaincheck.errors import InputError
from explaincheck.models.device import Device, torch_device
from explaincheck.models.free_text.card import CARD, LABELLER_FOLDER, Card
from explaincheck.models.free_text.recipe import PRETRAINED, Example
from explaincheck.models.free_text.recurrent import Recurrent
from explaincheck.models.free_text.writer import Tuned


class Trained:
    def __init__(self, folder: Path, device: Device = "cpu") -> None:
        self.card, place = storage.read_json(folder / CARD, Card), torch_device(device)
        self.core: Recurrent | Tuned
        try:
            if self.card.kind == PRETRAINED:
                self.core = Tuned(
                    str(folder.absolute()), self.card.recipe.explanation_tokens, place
                )
            else:
                self.core = Recurrent.load(self.card, folder, place)
        except (OSError, RuntimeError, SafetensorError) as error:
            raise InputError(f"The weights in {folder} do not load: {str(error)[:200]}") from None
        needed = self.card.shape.needs_labeller
        self._labeller = Trained(folder / LABELLER_FOLDER, device) if needed else None

    def answer(self, examples: Sequence[Example]) -> list[tuple[str | None, str | None]]:
        answers = self.core.answer(examples)
        if self._labeller is None:
            return answers
        labels = self._labeller.answer([Example("", "", "", text or "") for _, text in answers])
        return [(label, text) for (label, _), (_, text) in zip(labels, answers, strict=True)]
