"""Compile LLVM IR for the host CPU, through the disk cache, and load the object code."""

import ctypes
import hashlib
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from repro.emulators.mos6502.cache import load_or_compile
from repro.emulators.mos6502.host import TARGET

IR_OPTIMIZATION_LEVEL, CODEGEN_OPTIMIZATION_LEVEL = 1, 2


class NativeCode:
    """The LLVM IR that `build_ir` returns, compiled for the host CPU and loaded into this process.

    `name` prefixes the cache file. The cache key covers the sources of `mos6502` and `package`, the llvmlite version,
    the CPU and `key`, whose `repr` must identify every other input of `build_ir`.
    """

    def __init__(self, name: str, package: str, key: object, build_ir: Callable[[], str]) -> None:
        source_hashes = [compute_source_hash(source) for source in ("repro.emulators.mos6502", package)]
        full_key = repr((source_hashes, llvmlite.__version__, TARGET, key))
        object_code = load_or_compile(name, full_key.encode(), lambda: _compile_ir(build_ir()))
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _make_target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
        self._engine.finalize_object()

    def get_function(self, name: str, result_type: type | None, *parameter_types: type) -> Callable[..., Any]:
        """Return the native function `name`, which is valid while this object lives. Calls release the GIL."""
        return ctypes.CFUNCTYPE(result_type, *parameter_types)(self._engine.get_function_address(name))


@cache
def compute_source_hash(package: str) -> str:
    """Return the SHA-256 of the Python and JSON files of `package`, except `certified.json`, which affects no code."""
    paths = sorted(files(package).iterdir(), key=lambda path: path.name)
    source_paths = [path for path in paths if path.name.endswith((".py", ".json")) and path.name != "certified.json"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in source_paths)).hexdigest()


def _make_target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu, features = TARGET
    # The small code model makes calls direct.
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu, features, CODEGEN_OPTIMIZATION_LEVEL, "pic", "small"
    )


def _compile_ir(source: str) -> bytes:
    target_machine = _make_target_machine()
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = target_machine.triple, str(target_machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=IR_OPTIMIZATION_LEVEL)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    builder = llvm.create_pass_builder(target_machine, options)
    builder.getModulePassManager().run(module, builder)
    return target_machine.emit_object(module)
