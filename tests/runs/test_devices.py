"""Device detection and host limits, against mocks that fail as PyTorch's CUDA builds do."""

import os
import sysconfig
from functools import partial
from pathlib import Path

import pytest
import torch

from repro import allocation
from repro.cli.launcher import launch_jobs
from repro.distributed import DistributedContext
from repro.emulators.backends import count_usable_cores
from repro.errors import ReproError, SettingError
from repro.nn import devices
from repro.nn.accelerator import Accelerator

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040). Please update your GPU driver"
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors might be"
BUSY = "CUDA error: CUDA-capable device(s) is/are busy or unavailable"


@pytest.fixture
def mock_gpu(monkeypatch):
    """Return a function that installs one GPU. `init_error` and `kernel_error` are the messages that it raises."""

    def raise_error(message, *_, **__):
        if message:
            raise RuntimeError(message)
        return torch.zeros(1)

    def install_gpu(capability=(9, 0), init_error=None, kernel_error=None):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "init", partial(raise_error, init_error))
        monkeypatch.setattr(torch, "ones", partial(raise_error, kernel_error))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Mock GPU")
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: capability >= (8, 0))
        monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=True):
        yield install_gpu


@pytest.fixture
def mock_toolchain(monkeypatch):
    """Provide Triton, gcc and Python.h. The last two are files in the working directory."""
    Path("gcc").touch(0o755)
    Path("Python.h").touch()
    monkeypatch.setenv("PATH", str(Path.cwd()))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(sysconfig, "get_path", lambda *_: str(Path.cwd()))
    monkeypatch.setattr(devices, "find_spec", lambda name: name)
    monkeypatch.setattr(torch.compiler, "reset", lambda: None)


@pytest.mark.parametrize(
    ("gpu", "cause", "build"),
    [
        ({"init_error": OLD_DRIVER}, "driver is too old", "cu126"),
        ({"kernel_error": NO_KERNEL, "capability": (7, 0)}, "Mock GPU (compute capability 7.0)", "cu126"),
        ({"kernel_error": NO_KERNEL, "capability": (12, 0)}, "Mock GPU (compute capability 12.0)", "cu130"),
        ({"kernel_error": BUSY}, "busy or unavailable", None),
    ],
)
def test_unusable_gpu_is_reported_with_cause_and_wheel(gpu, cause, build, mock_gpu, capsys):
    mock_gpu(**gpu)
    assert Accelerator.from_settings("auto").device.type == "cpu"
    with pytest.raises(SettingError) as explicit:
        Accelerator.from_settings("cuda")
    with pytest.raises(SettingError) as distributed:
        Accelerator.from_settings("auto", distributed=DistributedContext(world_size=2))
    for message in (capsys.readouterr().err, str(explicit.value), str(distributed.value)):
        assert cause in message
        assert f"+{build} --index-url https://download.pytorch.org/whl/{build}" in message or not build
        assert ("pip install" in message) == bool(build)


def test_cpu_only_build_is_reported(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    assert Accelerator.from_settings("auto").device.type == "cpu"
    assert not capsys.readouterr().err
    with pytest.raises(SettingError, match=r"built without CUDA.*pip install torch=="):
        Accelerator.from_settings("cuda")


@pytest.mark.parametrize("missing", ["Python.h", "gcc", "triton", "compute capability 7.0"])
def test_compilation_requires_each_prerequisite(missing, mock_gpu, mock_toolchain, monkeypatch, capsys):
    mock_gpu()
    assert Accelerator.from_settings().compile
    if missing == "triton":
        monkeypatch.setattr(devices, "find_spec", lambda _: None)
    elif missing.startswith("compute"):
        mock_gpu(capability=(6, 1))
    else:
        Path(missing).unlink()
    accelerator = Accelerator.from_settings()
    assert (accelerator.device.type, accelerator.compile) == ("cuda", False)
    assert missing in capsys.readouterr().err
    with pytest.raises(SettingError, match=f"compile=true needs .*{missing}"):
        Accelerator.from_settings(compile=True)


def test_float32_disables_tf32(mock_gpu):
    mock_gpu()
    for precision, expected in [("float32", False), ("auto", True)]:
        Accelerator.from_settings("cuda", precision, compile=False)
        assert torch.backends.cudnn.allow_tf32 == expected


def test_jobs_beyond_the_recompile_limit_are_compiled(monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))
    monkeypatch.setattr("repro.nn.accelerator.diagnose_compiler", lambda _: None)

    def add_compilation_flag(tensor):
        return tensor + torch.compiler.is_compiling()

    for size in range(1, 11):
        function = Accelerator.from_settings("cpu", compile=True).compile_function(add_compilation_flag)
        assert function(torch.zeros(size)).all(), f"job {size} ran eagerly"


@pytest.mark.parametrize(
    ("visible", "gpu_count", "gpus_per_job", "expected"),
    [
        (None, 2, 1, ["0", "1", "0"]),
        (None, 0, 1, ["", "", ""]),
        (None, 2, 0, ["", "", ""]),
        ("", 0, 1, ["", "", ""]),
        ("4,5,GPU-a,7", 4, 2, ["4,5", "GPU-a,7", "4,5"]),
        ("3", 1, 2, ["3", "3", "3"]),
    ],
)
def test_gpus_are_assigned_round_robin(visible, gpu_count, gpus_per_job, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpu_count)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert devices.assign_gpus(3, gpus_per_job) == expected


def test_local_launcher_gives_each_job_a_gpu(monkeypatch):
    def report_visible_devices():
        raise ReproError(os.environ["CUDA_VISIBLE_DEVICES"])

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    assert launch_jobs(["hydra/launcher=submitit_local"], [report_visible_devices] * 2, Path("sweep")) == ["3", "5"]


@pytest.mark.parametrize(
    ("cgroup", "files", "expected"),
    [
        ("0::/pod/job", {"pod/cpu.max": "250000 100000", "pod/job/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "12800000 100000"}, 64),
        ("0::/", {}, 64),
        ("3:cpu,cpuacct:/docker/a", {"cpu,cpuacct/cpu.cfs_quota_us": 4000, "cpu,cpuacct/cpu.cfs_period_us": 1000}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64),
    ],
)
def test_core_count_respects_the_cpu_quota(cgroup, files, expected, monkeypatch):
    for name, content in {"membership": cgroup, **files}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{content}\n")
    monkeypatch.setattr(allocation, "_OWN_CGROUPS", Path("membership"))
    monkeypatch.setattr(allocation, "_CGROUPS", Path())
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    assert count_usable_cores() == expected
