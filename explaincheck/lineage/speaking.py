"""From the name of a model that answers in words to a reference that any process can load."""

from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from explaincheck import storage
from explaincheck.bundle import Bundle, is_file_reference
from explaincheck.errors import InputError
from explaincheck.libraries import library_versions
from explaincheck.lineage.loading import ModelReference, forget_models
from explaincheck.models.device import Device, torch_device
from explaincheck.models.free_text.card import CARD, Card
from explaincheck.models.free_text.recipe import PRETRAINED
from explaincheck.models.pretrained import PREFIX
from explaincheck.nle.endpoint import KEY_VARIABLE, SCHEMES, Endpoint, Service
from explaincheck.nle.speakers import Function, Ours, Prompt, Prompted

Role = Literal["target", "reverser", "any"]
_HF_LIBRARIES = ["tokenizers", "transformers"]


class Speaker(ModelReference):
    """Its form is testbed if `nle train` made it."""

    kind: str | None = None
    prompt: Prompt | None = None
    service: Service | None = None

    def open(self, folder: Path | None, *, engine: bool = True, device: Device = "cpu") -> Any:
        if self.bundle:
            self.bundle.forget(folder)
            if not callable(function := self.bundle.load(self.name.rpartition(":")[2], folder)):
                raise InputError(f"{self.name} must be a function.")
            return Function(function, self.name)
        if self.service and self.prompt:
            return Endpoint(self.name, self.service, self.prompt)
        from explaincheck.models.free_text.trained import Trained
        from explaincheck.models.free_text.writer import Writer

        if self.prompt:
            return Prompted(Writer(str(folder), torch_device(device)), self.prompt)
        return Ours(Trained(Path(folder or ""), device))


def find_speaker(
    name: str, role: Role, prompt: Prompt, service: Service, base: Path = Path()
) -> tuple[Speaker, Path | None]:
    """The reference, and the folder in which this machine has its files."""
    forget_models()
    if is_file_reference(name):
        path = (base / Path(name.rpartition(":")[0]).expanduser()).absolute()
        libraries = (bundle := Bundle.collect(path)).library_versions()
        return Speaker(name=name, form="function", bundle=bundle, libraries=libraries), path.parent
    if name.startswith((PREFIX, *SCHEMES)) and role == "reverser":
        raise InputError("A reverser is file.py:function, or a revexpl that `nle train` made.")
    if name.startswith(SCHEMES):
        if "@" in urlsplit(name).netloc or urlsplit(name).query:
            raise InputError(f"The model's address may hold a secret. Give it as {KEY_VARIABLE}.")
        return Speaker(name=name, form="endpoint", prompt=prompt, service=service), None
    if name.startswith(PREFIX):
        from explaincheck.models.free_text.writer import Writer

        local = base / name.removeprefix(PREFIX)
        loaded = Writer(str(local) if local.is_dir() else name).pretrained
        files, libraries = loaded.digests(), library_versions(_HF_LIBRARIES)
        found = Speaker(name=name, form="hf", files=files, libraries=libraries, prompt=prompt)
        return found, loaded.folder
    return trained_speaker(name, (base / Path(name).expanduser()).absolute(), role)


def trained_speaker(name: str, folder: Path, role: Role) -> tuple[Speaker, Path]:
    cards = list(folder.glob(CARD)) or sorted(folder.glob(f"*/{CARD}"))
    if len(cards) != 1:
        raise InputError(
            f"{name} holds several models. Name one, such as {cards[0].parent}."
            if cards
            else f"{name} is no model. Name a folder that `nle train` made, hf:NAME, "
            "file.py:function, or an address such as http://127.0.0.1:8080/v1."
        )
    card, folder = storage.read_json(cards[0], Card), cards[0].parent
    if not {"target": card.shape.explains, "reverser": card.shape.reverses, "any": True}[role]:
        needs = "write explanations" if role == "target" else "write inputs"
        raise InputError(f"{name} is a {card.kind}, which does not {needs}, as a {role} must.")
    libraries = library_versions(_HF_LIBRARIES if card.kind == PRETRAINED else ())
    files = storage.file_digests(folder)
    return Speaker(
        name=name, form="testbed", kind=card.kind, files=files, libraries=libraries
    ), folder
