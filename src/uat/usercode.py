"""Importing the user's own code, and knowing when it has changed."""

import ast
import contextlib
import hashlib
import importlib
import importlib.util
import itertools
import math
import sys
import sysconfig
import traceback
import types
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from uat.errors import UatError, nearest
from uat.process import launch_folder

_LIBRARIES = Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parent

_MOST_WATCHED = 100

_imported: dict[str, tuple[Path, bytes]] = {}
"""The file and hash of each of the user's modules, as this process last saw it."""


def is_import_path(name: str) -> bool:
    return "." in name or ":" in name


def _is_library(path: Path) -> bool:
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return installed or any(path.resolve().is_relative_to(root) for root in _LIBRARIES)


@contextlib.contextmanager
def blamed_on_user(what: str) -> Iterator[None]:
    """Report an exception with the part of its traceback that starts in the user's files."""
    try:
        yield
    except UatError:
        raise
    except Exception as error:
        raise UatError(
            f"{what} raised an exception.\n{own_traceback(error) or traceback.format_exception_only(error)[-1].strip()}"
        ) from error


def _is_own(frame: traceback.FrameSummary) -> bool:
    return not frame.filename.startswith("<frozen") and not _is_library(Path(frame.filename))


def own_line(error: BaseException) -> str:
    """As in " (myact.py, line 7)": the last of the user's lines that was running, if any."""
    own = list(filter(_is_own, traceback.extract_tb(error.__traceback__)))
    return f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""


def own_traceback(error: BaseException) -> str:
    """Empty if none of the user's code was running."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [index for index, frame in enumerate(frames) if _is_own(frame)]
    if not own and not isinstance(error, SyntaxError):
        return ""
    shown = (
        traceback.format_list([frame for frame in frames[own[0] :] if not frame.filename.startswith("<frozen")])
        if own
        else []
    )
    return "".join(["Traceback (most recent call last):\n", *shown, *traceback.format_exception_only(error)]).strip()


def _split(path: str) -> tuple[str, str]:
    module, _, name = path.replace(":", ".").rpartition(".")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise UatError(f"{path!r} is not an import path. For Snake in myact.py, write myact.Snake.")
    return module, name


def _find(module: str) -> list[tuple[str, Path]]:
    """The files that importing a module runs, found without running any. The current folder comes first."""
    found, places, parts = [], [str(launch_folder()), *sys.path], module.split(".")
    for count in range(1, len(parts) + 1):
        name = ".".join(parts[:count])
        # By its last part alone, as a namespace package's own spec would look for its imported parent.
        spec = importlib.machinery.PathFinder.find_spec(parts[count - 1], places)
        if spec is None:
            break
        if spec.origin:
            found.append((name, Path(spec.origin)))
        places = list(spec.submodule_search_locations or ())
    return found


def _beside_installed(module: str, path: Path) -> bool:
    """Whether it comes from a folder that `pip install --target` has filled."""
    root = path.parents[module.count(".") + (path.stem == "__init__")]
    return root != launch_folder() and any(root.glob("*.dist-info"))


def _sources(module: str) -> dict[str, Path]:
    """The module's file, and every file that it imports, directly or not, unless it is installed."""
    todo = _find(module)
    files = dict(todo[-1:])
    seen = set()
    while todo:
        name, path = todo.pop()
        if name in seen or _is_library(path) or path.suffix != ".py" or _beside_installed(name, path):
            continue
        seen.add(name)
        files[name], package = path, name if path.stem == "__init__" else name.rpartition(".")[0]
        with contextlib.suppress(SyntaxError, ValueError, ImportError):  # importing it will tell the user
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    todo += [pair for alias in node.names for pair in _find(alias.name)]
                elif isinstance(node, ast.ImportFrom):
                    base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                    todo += [pair for alias in node.names for pair in _find(f"{base}.{alias.name}")]
    return files


def own_files(path: str) -> dict[str, bytes]:
    """The user's files behind an import path, as they would lie in a folder to import from."""
    sources = (
        (name.replace(".", "/"), file) for name, file in _sources(_split(path)[0]).items() if not _is_library(file)
    )
    return {
        f"{name}/__init__.py" if file.stem == "__init__" else f"{name}.py": file.read_bytes() for name, file in sources
    }


def fingerprint(path: str) -> str:
    """A hash of the code behind an import path. Modules that have changed are dropped, to be imported anew."""
    module, _ = _split(path)
    if module == "__main__":
        import cloudpickle

        # Its pickle holds the notebook's values and functions that it refers to, which its source does not.
        with blamed_on_user(f"Taking the fingerprint of {path}"):
            return hashlib.sha256(cloudpickle.dumps(load(path))).hexdigest()[:16]
    importlib.invalidate_caches()
    now = {name: (file, hashlib.sha256(file.read_bytes()).digest()) for name, file in _sources(module).items()}
    own = {name: state for name, state in now.items() if not _is_library(state[0])}
    if any(_imported.get(name) != state for name, state in own.items()):
        # Any of the user's other modules may hold a value from one that has changed.
        edited = any(_imported.get(name, state) != state for name, state in own.items())
        for name, (file, _) in ((_imported if edited else {}) | own).items():
            sys.modules.pop(name, None)
            # Python would trust its compiled copy after an edit of the same length within the same second.
            with contextlib.suppress(OSError):
                Path(importlib.util.cache_from_source(str(file))).unlink()
        _imported.update(own)
    return hashlib.sha256(b"".join(digest for _, (_, digest) in sorted(now.items()))).hexdigest()[:16]


def forget(path: str) -> None:
    """Have the user's modules behind an import path run again, and so read again whatever files they read."""
    for name in set(own_modules(path)) - {"__main__"}:
        sys.modules.pop(name, None)


def own_modules(path: str) -> list[str]:
    """The names of the user's modules behind an import path. An installed library has none."""
    module, _ = _split(path)
    return (
        [module] if module == "__main__" else [name for name, file in _sources(module).items() if not _is_library(file)]
    )


def global_state(modules: Iterable[str]) -> str:
    """A text that changes with the values that the user's own among these modules hold, also inside other objects."""
    own = [module for name in modules if (module := sys.modules.get(name)) and not _is_installed(module)]
    names = {module.__name__ for module in own}

    def state(value: Any, depth: int) -> Any:
        if isinstance(value, int | float | str | itertools.count):
            return repr(value)
        if hasattr(value, "shape") and hasattr(value, "tolist") and not isinstance(value, type):
            return repr(value.tolist()) if math.prod(value.shape) <= _MOST_WATCHED else getattr(value, "_version", 0)
        if not depth:
            return None
        if isinstance(value, dict | list | tuple | set):
            items = value.values() if isinstance(value, dict) else value
            return len(value), [state(item, depth - 1) for item in itertools.islice(items, _MOST_WATCHED)]
        if isinstance(value, types.SimpleNamespace) or getattr(value, "__module__", None) in names:
            with contextlib.suppress(TypeError, ValueError):  # it has no attributes, or an empty cell
                cells = [cell.cell_contents for cell in getattr(value, "__closure__", None) or ()]
                return state([*vars(value).values(), *cells], depth)
        return None

    return repr(
        [state(value, 3) for module in own for name, value in vars(module).items() if not name.startswith("__")]
    )


def _is_installed(module: types.ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    return _is_library(Path(file)) if file else module.__name__ != "__main__"


def joint_fingerprint(paths: Sequence[str]) -> str:
    """A hash of the code behind several import paths. For one it is that path's own."""
    hashes = list(map(fingerprint, paths))
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()[:16]


def check_unchanged(paths: Sequence[str], expected: str) -> None:
    """Refuse code that was edited after its fingerprint was taken. Nobody edits a notebook's while a cell runs."""
    is_in_files = paths and not any(path.startswith("__main__") for path in paths)
    if is_in_files and not expected.startswith(joint_fingerprint(paths)):
        raise UatError(f"{' or '.join(paths)} was edited after the sweep began. Run the sweep again.")


def load(path: str) -> Any:
    """The object at an import path, looked for in the current folder too."""
    module, name = _split(path)
    folder = str(launch_folder())
    if module not in sys.modules:
        if not _find(module) and not importlib.util.find_spec(module.partition(".")[0]):
            raise UatError(f"Cannot import {path}: there is no module {module!r} in {folder} or among those installed.")
        sys.path.insert(0, folder)
        try:
            with blamed_on_user(f"Importing {module}"):
                importlib.import_module(module)
        finally:
            # Last, where it serves the user's later imports and hides no library from ours.
            sys.path.remove(folder)
            sys.path += [folder] * (folder not in sys.path)
    found = sys.modules[module]
    if not callable(getattr(found, name, None)):
        names = [each for each in vars(found) if not each.startswith("_") and callable(getattr(found, each))]
        raise UatError(
            f"{getattr(found, '__file__', module)} has no class or function {name!r}. {nearest(name, names)}"
        )
    return getattr(found, name)
