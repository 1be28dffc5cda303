"""Each failure ends with a message that names its cause, and leaves the last valid checkpoint intact."""

import json
import resource
import shutil
import sys
from pathlib import Path

import pytest
import safetensors.torch
from small_runs import EXPLORE, TRAIN_PPO, TRAIN_RND
from support import assert_same_state, read_progress, read_summary

from repro import allocation
from repro.emulators.subprocesses import SubprocessVectorEmulator
from repro.runs.directory import find_checkpoint
from repro.runs.logger import MetricLogger


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train env=montezooma", "Unknown game 'montezooma'. Did you mean montezuma"),
        ("train learner.epoch=2", "Unknown setting 'learner.epoch'. Did you mean learner.epochs"),
        ("train +extra=1", "Unknown setting 'extra'"),
        ("train paper=rdn", "Unknown paper 'rdn'"),
        ("train frames=-5", "frames=-5"),
        ("train minutes=0", "minutes=0"),
        ("train frames=lots", "frames=lots"),
        ("train seed", "key=value"),
        ("train num_envs=30", "do not divide"),
        ("train num_envs=100000000", "needs about"),
        ("train policy=gru learner.shuffle=true", "recurrent"),
        ("train device=tpu", "device=tpu is not available"),
        ("train recipe=fast", "only for paper=robustify"),
        ("train -m env=maze seed=0,-1", "seed=-1"),
        ("train --seed=1", "key=value"),
        ("train hydra.run.dir=x", "out="),
        ("train hydra/launcher=submitit_slurm", "Add --multirun"),
        ("eval -m hydra/launcher=slurm", "Choose from: submitit_local, submitit_slurm"),
        ("eval -m hydra.launcher.mem_gb=8", "needs a launcher"),
        (
            "eval -m hydra/launcher=submitit_local hydra.launcher.partition=x",
            "Unknown setting 'hydra.launcher.partition'",
        ),
        ("eval -m hydra/launcher=submitit_slurm hydra.launcher.nodes=2", "use torchrun"),
        ("train bonus=own", "bonus=path/to/file.py"),
        ("train bonus=missing.py", "Cannot read bonus=missing.py"),
        ("train learner=dqn learner.replay_steps=1e12", "GB for learner.replay_steps"),
        ("train demos=x", "paper=rnd takes no demonstrations"),
        ("train checkpoint=x", "Unknown setting 'checkpoint'"),
        ("explore env=pong cells=domain", "cells=downscaled"),
        ("explore weights=2020", "weights=2020"),
        ("eval checkpoint=rnd-venture-no-bonus", "was released without a policy"),
        ("eval checkpoint=nowhere", "No checkpoint at 'nowhere'"),
        ("eval episodes=0", "episodes=0"),
        ("verify env=asterix", "does not support 'asterix'"),
        ("demo", "actions=FILE"),
        ("demo actions=missing.txt", "missing.txt"),
        ("trian", "Did you mean train"),
    ],
)
def test_invalid_command_is_rejected_before_any_write(command, cause, run_cli_expecting_error):
    assert cause in run_cli_expecting_error(command)
    assert not list(Path().iterdir())


@pytest.fixture
def checkpoint_path(trained_run):
    return find_checkpoint(trained_run).path


@pytest.mark.parametrize(
    ("name", "corrupt", "cause"),
    [
        ("policy.safetensors", lambda data: data[:-9], "policy.safetensors fails its checksum"),
        ("bonus.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "bonus.safetensors fails its checksum"),
        ("manifest.json", lambda data: data[:50], "manifest.json is missing or unreadable"),
    ],
)
def test_corrupt_checkpoint_error_names_the_previous_checkpoint(
    name, corrupt, cause, checkpoint_path, run_cli, run_cli_expecting_error
):
    (checkpoint_path / name).write_bytes(corrupt((checkpoint_path / name).read_bytes()))
    message = run_cli_expecting_error(TRAIN_RND, "frames=288 out=run")
    assert cause in message
    assert "fall back" in message
    shutil.rmtree(checkpoint_path)
    assert "Resuming run at 96 frames" in run_cli(TRAIN_RND, "frames=288 out=run")


def test_newer_checkpoint_format_is_rejected(checkpoint_path, run_cli_expecting_error):
    manifest = checkpoint_path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    assert "format 99" in run_cli_expecting_error("eval checkpoint=run")


def test_failed_save_preserves_the_last_checkpoint(trained_run, run_cli, run_cli_expecting_error, monkeypatch):
    save_file = safetensors.torch.save_file

    def save_until_disk_full(tensors, file):
        if file.stem == "bonus":
            raise OSError(28, "No space left on device")
        save_file(tensors, file)

    with monkeypatch.context() as patch:
        patch.setattr(safetensors.torch, "save_file", save_until_disk_full)
        assert "No space left on device" in run_cli_expecting_error(TRAIN_RND, "frames=288 out=run")
    assert "Resuming run at 192 frames" in run_cli(TRAIN_RND, "frames=288 out=run")


def test_diverged_weights_are_not_saved(run_cli_expecting_error):
    message = run_cli_expecting_error(TRAIN_RND, "learner.optimizer.learning_rate=1e30 checkpoint_minutes=1e-9 out=run")
    assert "diverged" in message
    assert "loss/" in message
    assert all(weight.isfinite().all() for weight in find_checkpoint("run").read("policy").values())


def test_dead_emulator_worker_is_reported(run_cli_expecting_error, monkeypatch):
    step_async = SubprocessVectorEmulator.step_async

    def kill_then_step(self, actions):
        if read_progress("run"):
            self.workers[0].process.kill()
        step_async(self, actions)

    monkeypatch.setattr(SubprocessVectorEmulator, "step_async", kill_then_step)
    assert "Emulator worker 0" in run_cli_expecting_error(
        TRAIN_PPO, "env=pitfall backend=ale warmup_steps=0 checkpoint_minutes=1e-9 frames=192 out=run"
    )
    assert find_checkpoint("run").metadata["progress"]["frames"] == read_summary("run")["frames"] == 96


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")  # TensorBoard's writer
@pytest.mark.parametrize(
    "command", [f"{TRAIN_PPO} frames=384", f"{EXPLORE} log_frames=1 frames=6000"], ids=["train", "explore"]
)
def test_full_disk_between_saves_is_reported_and_run_resumes(command, run_cli, run_cli_expecting_error, monkeypatch):
    add_row, limits = MetricLogger.add_row, resource.getrlimit(resource.RLIMIT_FSIZE)

    def add_row_then_fill_disk(*arguments):
        add_row(*arguments)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))

    with monkeypatch.context() as patch:
        patch.setattr(MetricLogger, "add_row", add_row_then_fill_disk)
        try:
            message = run_cli_expecting_error(command, "out=run")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large" in message
    for out in ("run", "uninterrupted"):
        run_cli(command, f"out={out}")
    assert_same_state("run", "uninterrupted")
    assert [row["frames"] for row in read_progress("run")] == [row["frames"] for row in read_progress("uninterrupted")]


def test_gpu_checkpoint_evaluates_and_resumes_on_cpu(checkpoint_path, run_cli):
    """Tensors are stored without a device, so only the settings record it."""
    manifest = json.loads((checkpoint_path / "manifest.json").read_bytes())
    manifest["facts"]["settings"] |= {"device": "cuda:3", "precision": "bfloat16", "compile": True, "cuda_graphs": True}
    (checkpoint_path / "manifest.json").write_text(json.dumps(manifest))
    run_cli("eval checkpoint=run episodes=2 device=cpu")
    assert "Resuming run at 192 frames" in run_cli(TRAIN_RND, "device=cpu frames=288 out=run")


def test_run_resumes_with_non_ascii_path_and_windows_encoding(run_cli):
    out = "mes résultats/essai n° 1"
    run_cli(TRAIN_RND, "frames=192", [f"out={out}"])
    for file in [file for suffix in ("yaml", "csv", "json") for file in Path(out).rglob(f"*.{suffix}")]:
        file.write_text(file.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    run_cli(TRAIN_RND, "frames=288", [f"out={out}"])
    assert [row["frames"] for row in read_progress(out)] == ["96", "192", "288"]
    run_cli("eval episodes=2 video=true", [f"checkpoint={out}"])
    assert list(Path(out).glob("eval*/best.mp4"))


@pytest.mark.parametrize(
    ("membership", "limit_file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/hidden/by/docker", "memory/memory.limit_in_bytes")],
)
def test_memory_estimate_is_checked_against_cgroup_limit(membership, limit_file, run_cli_expecting_error, monkeypatch):
    for name, text in {"membership": membership, limit_file: "2000000000\n", "job/step/memory.max": "max\n"}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(allocation, "_OWN_CGROUPS", Path("membership"))
    monkeypatch.setattr(allocation, "_CGROUPS", Path())
    message = run_cli_expecting_error("train learner=dqn device=cpu threads=1")
    assert "needs about 7.5 GB, and the host has 2.0 GB:\n  7.1 GB for learner.replay_steps=1000000" in message
    assert "4.1 GB for the emulators" in run_cli_expecting_error(
        "train env=doom learner=a2c num_envs=512 device=cpu threads=1"
    )
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("module", "command", "remedy"),
    [
        ("vizdoom", "train env=doom budget=smoke", "'doom' extra. Install it with: pip install vizdoom"),
        ("stable_retro", "train env=mario backend=retro", "'mario' extra. Install it with: pip install stable-retro"),
        ("submitit", "eval -m hydra/launcher=submitit_slurm", "'slurm' extra. Install it with: pip install hydra-sub"),
    ],
)
def test_missing_extra_error_gives_install_command(module, command, remedy, run_cli_expecting_error, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert remedy in run_cli_expecting_error(command)
