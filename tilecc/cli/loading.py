"""Finds the kernels that `FILE[::KERNEL]` names, by importing the file."""

import site
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

from tilecc.cli.terminal import Failure
from tilecc.core.errors import CompileError
from tilecc.jit.kernel import Kernel

_LONGEST_QUOTE = 200


def load_kernels(target: str) -> dict[str, Kernel]:
    """The named kernel, or else every kernel that the file defines, by its name there."""
    file, name = _split(target)
    return _kernels_in(_import(Path(file)), file, name)


def _split(target: str) -> tuple[str, str | None]:
    if "::" not in target or Path(target).is_file():
        return target, None
    file, _, name = target.rpartition("::")
    return file, name


def _kernels_in(module: ModuleType, file: str, name: str | None) -> dict[str, Kernel]:
    found = {key: value for key, value in vars(module).items() if isinstance(value, Kernel)}
    own = {k: v for k, v in found.items() if v.definition.function.__code__.co_filename == module.__file__}
    if name is None:
        if not found:
            raise Failure(f"{file} has no kernel at its top level")
        first_names = {id(kernel): key for key, kernel in reversed((own or found).items())}
        return {key: kernel for key, kernel in found.items() if first_names.get(id(kernel)) == key}
    if name not in found:
        raise Failure(f"{file} has no kernel `{name}`" + (f"; it has {', '.join(found)}" if found else ""))
    return {name: found[name]}


def _import(path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise Failure(f"cannot read {path}: {error.strerror}") from None
    module = _empty_module(path.absolute())
    try:
        code = compile(decode_source(source), str(module.__file__), "exec", dont_inherit=True)
    except SyntaxError as error:
        raise Failure(_syntax_message(path, error)) from None
    except (ValueError, LookupError) as error:
        raise Failure(f"{path} is not Python source in UTF-8 or its declared encoding: {error}") from None
    except (RecursionError, MemoryError):
        raise Failure(f"{path} is nested too deeply for Python to compile") from None
    try:
        # Standard output is for the command's own result.
        with _as_a_script(path), redirect_stdout(sys.stderr):
            exec(code, vars(module))
    except CompileError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next(
            (f":{frame.lineno}" for frame in reversed(frames) if frame.filename == module.__file__), ""
        )
        raise Failure(f"{path}{line}: importing the file raised {type(error).__name__}: {error}") from error
    return module


def _package_of(path: Path) -> tuple[Path, list[str]]:
    """The folder above the file's outermost package, and the packages from there down."""
    packages: list[str] = []
    root = path.absolute().parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        packages.insert(0, root.name)
        root = root.parent
    return root, packages


@contextmanager
def _as_a_script(path: Path) -> Iterator[None]:
    """Lets the file import its neighbours and its package.

    They are forgotten afterwards: the next file may have other neighbours of the same names.
    """
    root, folder = _package_of(path)[0], path.absolute().parent
    search_path, arguments, known = sys.path.copy(), sys.argv, set(sys.modules)
    sys.path[:], sys.argv = [str(root), *search_path, str(folder)], [str(path)]
    try:
        yield
    finally:
        new = sys.modules.keys() - known
        # Installed libraries stay: some cannot be imported twice.
        added = {root, folder} - set(map(Path, site.getsitepackages()))
        neighbours = {name for name in new if "." not in name and _home(sys.modules[name]) & added}
        for name in new:
            if name.partition(".")[0] in neighbours:
                del sys.modules[name]
        sys.path[:], sys.argv = search_path, arguments


def _home(module: ModuleType) -> set[Path]:
    """The folders of the search path that a top-level module was found in."""
    spec = getattr(module, "__spec__", None)
    places = spec and (spec.submodule_search_locations or [spec.origin])
    return {Path(place).parent for place in places or () if place}


def _empty_module(path: Path) -> ModuleType:
    _, packages = _package_of(path)
    name = ".".join([*packages, path.stem])
    while name in sys.modules or name in sys.stdlib_module_names:
        name += "_"
    module = sys.modules[name] = ModuleType(name)
    module.__file__, module.__package__ = str(path), ".".join(packages)
    return module


def _syntax_message(path: Path, error: SyntaxError) -> str:
    place = "".join(f":{number}" for number in (error.lineno, error.offset) if number)
    message = f"{path}{place}: syntax error: {error.msg}"
    line = "".join(character if character.isprintable() else " " for character in error.text or "").strip()
    return f"{message}\n    {line[:_LONGEST_QUOTE]}" if line else message
