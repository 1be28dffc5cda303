"""Properties of the host CPU, which is the compilation target."""

import llvmlite.binding as llvm

_FEATURES = llvm.get_host_cpu_features()

TARGET = (llvm.get_process_triple(), llvm.get_host_cpu_name(), _FEATURES.flatten())

VECTOR_BYTES = 64 if _FEATURES.get("avx512bw") else 32 if _FEATURES.get("avx2") else 16
"""The width of the widest SIMD register. For wider vectors, LLVM expands a bit mask one lane at a time."""
