"""Users' Python files as data, which travels to other machines and into a run's record."""

import atexit
import builtins
import importlib.util
import shutil
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from importlib import abc
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import field_validator

from explaincheck import storage
from explaincheck.errors import InputError
from explaincheck.libraries import imported_libraries, library_versions
from explaincheck.source_code import PACKAGE, files_of, imported_names

_loading = threading.RLock()
# A user's module of such a name would take its place for every explainer in the process.
_TAKEN_NAMES = {"lime", "numba", "numpy", "scipy", "shap", "sklearn", "torch"}
_TAKEN_NAMES |= sys.stdlib_module_names


def is_file_reference(name: str) -> bool:
    """Whether `name` has the form file.py:function."""
    if name.endswith(".py"):
        raise InputError(f"Name the function too, as in {name}:explain.")
    return name.rpartition(":")[0].endswith(".py")


class Bundle(storage.Record):
    """A Python file, first, and the modules beside it that it imports."""

    files: dict[str, str]

    @field_validator("files")
    @classmethod
    def _stay_in_one_folder(cls, files: dict[str, str]) -> dict[str, str]:
        if not files or any(Path(n).is_absolute() or ".." in Path(n).parts for n in files):
            raise ValueError("file names must be relative")
        return files

    @classmethod
    def collect(cls, path: Path) -> "Bundle":
        root, waiting = path.parent, [path]
        files: dict[str, str] = {}
        while waiting:
            file = waiting.pop()
            name = file.relative_to(root)
            if name.as_posix() in files:
                continue
            try:
                source = files[name.as_posix()] = _read_source(file)
                for imported in imported_names(source, name.parent.parts):
                    if imported[0] != PACKAGE.name:
                        found = list(files_of(imported, root))
                        if found and imported[0] in _TAKEN_NAMES:
                            raise InputError(
                                f"{found[0]} hides the library {imported[0]}, which {name} "
                                "imports. Rename it."
                            )
                        waiting += found
            except InputError:
                raise
            except (SyntaxError, ValueError) as error:
                raise InputError(f"{file} is not valid Python: {error}.") from None
            except OSError as error:
                raise InputError(f"Cannot read {file}: {error.strerror}.") from None
        return cls(files=files)

    @classmethod
    def of_package(cls, name: str) -> "Bundle":
        """All the source of an installed package."""
        module = importlib.import_module(name)
        roots = [Path(folder) for folder in getattr(module, "__path__", ())]
        found = {f.relative_to(r).as_posix(): f for r in roots for f in sorted(r.rglob("*.py"))}
        found = found or {f"{name}.py": Path(module.__file__ or "")}
        return cls(files={n: file.read_text(errors="replace") for n, file in found.items()})

    def library_versions(self) -> dict[str, str]:
        """The versions of all else that the files import."""
        own = {Path(name).parts[0].removesuffix(".py") for name in self.files}
        return library_versions(imported_libraries(self.files.values(), own))

    def load(self, attribute: str, folder: Path | None = None) -> Any:
        """Run the first file, in `folder` if that holds these very files, else in a copy."""
        main = next(iter(self.files))
        with _loading:
            module = sys.modules.get(self._module_name(folder)) or self._run(main, folder)
        if not hasattr(module, attribute):
            known = [n for n, v in vars(module).items() if callable(v) and not n.startswith("_")]
            raise InputError(f"{main} has no {attribute!r}. It has: {', '.join(known) or 'none'}.")
        return getattr(module, attribute)

    def forget(self, folder: Path | None) -> None:
        """The next `load` runs the file anew, and so reads whatever that reads again."""
        sys.modules.pop(self._module_name(folder), None)

    def _module_name(self, folder: Path | None) -> str:
        return f"explaincheck_plugin_{storage.digest(self.files, str(folder))[:16]}"

    def _run(self, main: str, folder: Path | None) -> ModuleType:
        module = ModuleType(self._module_name(folder))
        if folder is None or not self._lies_in(folder):
            folder = Path(tempfile.mkdtemp(prefix="explaincheck-plugin-"))
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
            for name, source in self.files.items():
                storage.write_bytes(folder / name, source.encode())
        module.__file__ = str(folder / main)
        siblings = _Siblings({n: text for n, text in self.files.items() if n != main}, folder)
        sys.path.insert(0, str(folder))
        sys.modules[module.__name__] = module
        importlib.invalidate_caches()
        try:
            siblings.run(self.files[main], module)
        except (Exception, SystemExit) as error:
            del sys.modules[module.__name__]
            raise InputError(f"{module.__file__} fails when imported: {error!r}") from None
        finally:
            # Still there for imports by a computed name, but no longer ahead of installed packages.
            sys.path.remove(str(folder))
            if len(self.files) > 1:
                sys.path.append(str(folder))
        return module

    def _lies_in(self, folder: Path) -> bool:
        try:
            return all(_read_source(folder / name) == text for name, text in self.files.items())
        except (OSError, SyntaxError, ValueError):
            return False


class _Siblings(abc.MetaPathFinder, abc.Loader):
    """Gives a plug-in its own modules, even when it imports them inside a function.

    Another plug-in, or the baseline's form of this one, may have modules of the same names. They
    run from the bundle's text, since cached bytecode can be older than the file.
    """

    def __init__(self, files: Mapping[str, str], folder: Path) -> None:
        self._files, self._folder = files, folder
        self._tops = {Path(name).parts[0].removesuffix(".py") for name in files}
        self._modules: dict[str, ModuleType] = {}

    def run(self, source: str, module: ModuleType) -> None:
        if self._tops:
            self._come_first()
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(compile(source, module.__file__ or "", "exec"), vars(module))

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        if level or name.partition(".")[0] in self._tops:
            self._come_first()
        return builtins.__import__(name, globals, locals, fromlist, level)

    def _come_first(self) -> None:
        with _loading:
            if sys.meta_path[0] is not self:
                sys.meta_path[:] = [self, *(other for other in sys.meta_path if other is not self)]
                for name in [n for n in list(sys.modules) if n.partition(".")[0] in self._tops]:
                    del sys.modules[name]
                sys.modules.update(self._modules)

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        stem = fullname.replace(".", "/")
        is_package = any(name.startswith(f"{stem}/") for name in self._files)
        if not is_package and f"{stem}.py" not in self._files:
            return None
        return importlib.util.spec_from_file_location(
            fullname,
            self._folder / (f"{stem}/__init__.py" if is_package else f"{stem}.py"),
            loader=self,
            submodule_search_locations=[str(self._folder / stem)] if is_package else None,
        )

    def exec_module(self, module: ModuleType) -> None:
        name = Path(module.__file__ or "").relative_to(self._folder).as_posix()
        self.run(self._files.get(name, ""), module)
        self._modules[module.__name__] = module


def _read_source(path: Path) -> str:
    return importlib.util.decode_source(path.read_bytes())
