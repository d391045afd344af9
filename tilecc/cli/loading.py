"""Finds the kernels that `FILE[::KERNEL]` names, by importing the file."""

import sys
import traceback
from contextlib import redirect_stdout
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

from tilecc.cli.terminal import Failure
from tilecc.core.errors import CompileError
from tilecc.jit.kernel import Kernel

_LONGEST_QUOTE = 200


def load_kernels(target: str) -> dict[str, Kernel]:
    """The named kernel, or else every kernel that the file defines, by its name there."""
    file, _, name = (
        (target, "", None) if "::" not in target or Path(target).is_file() else target.rpartition("::")
    )
    module = _import(Path(file))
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
    arguments, sys.argv = sys.argv, [str(path)]
    try:
        # Standard output is for the command's own result.
        with redirect_stdout(sys.stderr):
            exec(code, vars(module))
    except CompileError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next(
            (f":{frame.lineno}" for frame in reversed(frames) if frame.filename == module.__file__), ""
        )
        raise Failure(f"{path}{line}: importing the file raised {type(error).__name__}: {error}") from error
    finally:
        sys.argv = arguments
    return module


def _empty_module(path: Path) -> ModuleType:
    """Its neighbours can be imported, as from a script, and so can its package."""
    packages: list[str] = []
    root = path.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        packages.insert(0, root.name)
        root = root.parent
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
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
