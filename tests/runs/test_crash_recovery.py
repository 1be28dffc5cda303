"""SIGKILL loses only the progress after the last checkpoint, and leaves no process running."""

import multiprocessing
import random
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from small_runs import EXPLORE, TRAIN_PPO
from support import assert_same_state, read_progress
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from repro.cli import main
from repro.runs.checkpoint import list_checkpoints
from repro.runs.directory import find_checkpoint

# Each run is forked from one server process, which does the slow imports once.
FORK_CONTEXT = multiprocessing.get_context("forkserver")
FORK_CONTEXT.set_forkserver_preload(["repro.cli", "repro.results.console", "repro.runs.training", "torch._dynamo"])


@contextmanager
def run_until_killed(command):
    process = FORK_CONTEXT.Process(target=main, args=(command.split(),))
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def get_last_checkpoint_index():
    return max((int(path.name) for path in list_checkpoints(Path("run/checkpoint"))), default=0)


@pytest.mark.parametrize(
    "command",
    [
        f"{TRAIN_PPO} warmup_steps=0",
        pytest.param(f"{EXPLORE} log_frames=1", marks=pytest.mark.slow),
    ],
    ids=["training", "exploring"],
)
def test_repeatedly_killed_run_matches_uninterrupted_run(command, run_cli, wait_until):
    rng, frames = random.Random(0), 0
    for during_save in (True, False) * 2:
        start_index = get_last_checkpoint_index()
        with run_until_killed(f"{command} checkpoint_minutes=1e-9 out=run") as process:
            wait_until(lambda index=start_index: get_last_checkpoint_index() > index or not process.is_alive())
            time.sleep(rng.uniform(0, 0.1))
            wait_until(lambda ready=not during_save: ready or Path("run/checkpoint/unfinished").exists())
        previous_frames, frames = frames, find_checkpoint("run").metadata["progress"]["frames"]
        assert frames > previous_frames
    time.sleep(1)  # TensorBoard orders its files by the second in which they were opened
    for out in ("run", "uninterrupted"):
        run_cli(command, f"frames={frames + 1} checkpoint_minutes=1e-9 out={out}")
    assert_same_state("run", "uninterrupted")
    logged_frames = [int(row["frames"]) for row in read_progress("run")]
    assert logged_frames == [int(row["frames"]) for row in read_progress("uninterrupted")]
    assert [event.step for event in EventAccumulator("run").Reload().Scalars("time/total_seconds")] == logged_frames


def is_running(pid):
    with suppress(OSError):
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    return False


def test_killed_run_leaves_no_worker_or_shared_memory(wait_until):
    with run_until_killed(f"{TRAIN_PPO} env=pitfall backend=ale out=run") as run:
        wait_until(lambda: Path("run/config.yaml").exists() or not run.is_alive())
        (worker,) = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
        shared_mappings = [line for line in Path(f"/proc/{worker}/maps").read_text().splitlines() if " rw-s " in line]
    assert shared_mappings
    assert all(line.endswith("(deleted)") for line in shared_mappings)
    wait_until(lambda: not is_running(worker), seconds=30)
