"""Device detection: which GPUs the installed PyTorch build can use, and whether `torch.compile` can run."""

import os
import shutil
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import torch

from repro.errors import SettingError

# From PYTORCH_RELEASES_CODE_CC in torch/cuda/__init__.py: cu126 covers capabilities 5.0 to 9.0, cu130 7.5 to 12.0.
_LEGACY_BUILD, _CURRENT_BUILD = "cu126", "cu130"
_MIN_CURRENT_BUILD_CAPABILITY = (7, 5)
_MIN_TRITON_CAPABILITY = (7, 0)


def select_device(name: str, local_rank: int = 0, allow_fallback: bool = True) -> torch.device:
    """Resolve `name` (auto, cpu, cuda or cuda:N) to a device that can run kernels.

    If the GPU is unusable, `auto` prints the cause and returns the CPU, provided that `allow_fallback` is set.
    """
    if name == "cpu":
        return torch.device("cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name == "auto" and not gpus:
        return torch.device("cpu")
    resolved = f"cuda:{local_rank}" if name in ("auto", "cuda") else name
    if resolved not in gpus:
        message = f"device={resolved} is not available. This host has: {', '.join(['cpu', *gpus])}."
        if resolved.startswith("cuda") and not torch.backends.cuda.is_built():
            message += f" torch {torch.__version__} is built without CUDA. {_format_install_hint(_CURRENT_BUILD)}"
        raise SettingError(message)
    device = torch.device(resolved)
    if problem := diagnose_gpu(device):
        if name != "auto" or not allow_fallback:
            raise SettingError(f"device={device} is not usable. {problem}")
        print(f"Warning: device=auto uses the CPU, because {device} is not usable. {problem}", file=sys.stderr)
        return torch.device("cpu")
    return device


def diagnose_gpu(device: torch.device) -> str | None:
    """Run one kernel on `device`. Return the cause and the remedy if that fails, else None.

    `torch.cuda.device_count` queries NVML, so it also counts GPUs whose driver or architecture the build rejects.
    """
    try:
        torch.cuda.init()
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        if "driver on your system is too old" in cause:
            return (
                f"The NVIDIA driver is too old for torch {torch.__version__}, which is built for CUDA "
                f"{torch.version.cuda}. Update the driver, or use a CUDA 12 build. "
                f"{_format_install_hint(_LEGACY_BUILD)}"
            )
        if "no kernel image" in cause:
            major, minor = capability = torch.cuda.get_device_capability(device)
            build = _LEGACY_BUILD if capability < _MIN_CURRENT_BUILD_CAPABILITY else _CURRENT_BUILD
            return (
                f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(device)} "
                f"(compute capability {major}.{minor}). {_format_install_hint(build)}"
            )
        return cause
    return None


def diagnose_compiler(device: torch.device) -> str | None:
    """Return the missing prerequisite of `torch.compile` on `device`, or None if there is none.

    Triton (CUDA) and Inductor (CPU) both build Python extension modules at run time.
    """
    if device.type == "cuda":
        if find_spec("triton") is None:
            return "the triton package, which is not installed"
        if (capability := torch.cuda.get_device_capability(device)) < _MIN_TRITON_CAPABILITY:
            return "compute capability {}.{} or higher, and {} has {}.{}".format(
                *_MIN_TRITON_CAPABILITY, device, *capability
            )
    variable, defaults = ("CC", ["gcc", "clang"]) if device.type == "cuda" else ("CXX", ["g++"])
    compilers = [os.environ[variable]] if variable in os.environ else defaults
    if not any(map(shutil.which, compilers)):
        return f"the compiler {compilers[0]}, which is not installed"
    scheme = sysconfig.get_default_scheme().replace("posix_local", "posix_prefix")  # Debian's, as Triton maps it
    header = Path(sysconfig.get_path("include", scheme), "Python.h")
    if not header.exists():
        return f"{header}, which is not installed (on Debian and Ubuntu: python{sysconfig.get_python_version()}-dev)"
    return None


def assign_gpus(job_count: int, gpus_per_job: int) -> list[str]:
    """Return CUDA_VISIBLE_DEVICES for each job, distributing this process's visible GPUs round-robin."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        gpus = [str(index) for index in range(torch.cuda.device_count())]
    else:
        gpus = visible.split(",")
    count = min(gpus_per_job, len(gpus))
    return [",".join(gpus[(job * count + offset) % len(gpus)] for offset in range(count)) for job in range(job_count)]


def _format_install_hint(build: str) -> str:
    # Without the local version label, pip would report the installed build as satisfying the requirement.
    requirement = f"torch=={torch.__version__.partition('+')[0]}+{build}"
    index_url = f"https://download.pytorch.org/whl/{build}"
    return f"To install the {build} build: {sys.executable} -m pip install {requirement} --index-url {index_url}"
