"""Atomic file replacement, and the import of a user's source file."""

import os
import secrets
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content`. Readers see the old file or the new one, and no symlink is followed."""
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.unfinished")
    try:
        with temporary_path.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary_path.unlink(missing_ok=True)


def import_source_file(file: str, module_name: str) -> ModuleType:
    """Execute the Python `file` as the module `module_name` and return it. It can import the files beside it."""
    spec = spec_from_file_location(module_name, file)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[module_name] = module_from_spec(spec)
    sys.path.append(str(Path(file).resolve().parent))
    spec.loader.exec_module(module)
    return module
