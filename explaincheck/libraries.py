"""The libraries that code imports, and their versions.

Code that can change without a new version, such as an editable install or a folder on the path,
is named "source:MODULE", and its version is a digest of its files.
"""

import importlib.util
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from explaincheck import storage
from explaincheck.source_code import PACKAGE, code_digest, files_of, imported_names

SOURCE, MISSING = "source:", "not installed"


def library_versions(names: Iterable[str]) -> dict[str, str]:
    return {name: _version(name) for name in sorted(names)}


def imported_libraries(sources: Iterable[str | bytes], own: Collection[str]) -> set[str]:
    """What `sources` import, besides the standard library and the top-level modules in `own`."""
    found, seen, waiting = set[str](), {*own, *sys.stdlib_module_names}, list(sources)
    while waiting:
        with suppress(SyntaxError, ValueError):  # a library may hold files that it never imports
            for top, *rest in imported_names(waiting.pop(), ("__main__",)):
                if top == PACKAGE.name:
                    found |= _own_modules(tuple(rest))
                elif top not in seen and top != "__main__":
                    seen.add(top)
                    if files := _loose_files(top):
                        found.add(SOURCE + top)
                        waiting += [file.read_bytes() for file in files.values()]
                    else:
                        found.update(_distributions().get(top, ()))
    return found


def _own_modules(name: tuple[str, ...]) -> set[str]:
    stems = (file.relative_to(PACKAGE).with_suffix("") for file in files_of(name, PACKAGE))
    modules = (".".join((PACKAGE.name, *stem.parts)) for stem in stems if stem.name != "__init__")
    return {SOURCE + module for module in modules}


def _version(name: str) -> str:
    module = name.removeprefix(SOURCE)
    with suppress(metadata.PackageNotFoundError, FileNotFoundError):
        if module == name:
            return metadata.version(name)
        if module.startswith(f"{PACKAGE.name}."):
            return code_digest(module)[:12]
        if files := _loose_files(module):
            return storage.digest({n: storage.file_digest(f) for n, f in files.items()})[:12]
    return MISSING


def _loose_files(module: str) -> dict[str, Path]:
    """The source of a top-level module, unless an installer has put it in place."""
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        spec = None
    if spec is None:
        return {}
    places = [Path(place) for place in spec.submodule_search_locations or [spec.origin or "?"]]
    installed = all({"site-packages", "dist-packages"} & set(place.parts) for place in places)
    if installed and module in _distributions():
        return {}
    return {
        file.relative_to(place.parent).as_posix(): file
        for place in places
        for file in (place.rglob("*.py") if place.is_dir() else [place])
        if file.suffix == ".py" and file.is_file()
    }


@cache
def _distributions() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())
