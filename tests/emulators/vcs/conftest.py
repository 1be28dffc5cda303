import pytest

from repro.emulators.vcs.compiler import load_kernel


@pytest.fixture(params=[False, pytest.param(True, marks=pytest.mark.slow)], ids=["unoptimized", "optimized"])
def optimized(request, monkeypatch, tmp_path):
    """Compile kernels into a temporary cache, and return whether LLVM optimizes them.

    The default suite compiles the same IR without optimization, which is about eight times faster.
    """
    monkeypatch.setenv("REPRO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("repro.emulators.vcs.batch.load_kernel", load_kernel.__wrapped__)
    if not request.param:
        monkeypatch.setattr("repro.emulators.mos6502.native.IR_OPTIMIZATION_LEVEL", 0)
        monkeypatch.setattr("repro.emulators.mos6502.native.CODEGEN_OPTIMIZATION_LEVEL", 0)
    return request.param
