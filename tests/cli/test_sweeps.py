"""`--multirun`: run directories, reuse of results, failed jobs and launchers."""

import os
import shutil
import signal
import weakref
from pathlib import Path

import pytest
from support import ROOT, TINY_RUN_OVERRIDES, build_test_trainer, read_summary

from repro.cli import launcher, sweeps
from repro.config import load_train_settings
from repro.errors import ReproError

RUN_OVERRIDES = f"paper=none {TINY_RUN_OVERRIDES} warmup_steps=0 policy.channels=[2,2,2] deduplicate=false"
SWEEP = f"train --multirun {RUN_OVERRIDES}"


@pytest.fixture(autouse=True)
def reported_directories(monkeypatch):
    """Record the run directories of each report instead of rendering it. test_commands.py renders one."""
    directories = []
    monkeypatch.setattr(sweeps, "_write_report", lambda run_directories, _: directories.extend(run_directories))
    return directories


def list_runs(root):
    return sorted(str(file.parent.relative_to(root)) for file in Path(root).rglob("progress.csv"))


def test_reordered_and_added_keys_reuse_renamed_runs(run_cli):
    run_cli(SWEEP, "frames=96 out=sweep")
    assert run_cli(SWEEP, "frames=96 seed=0,1 out=sweep").count("Starting") == 1
    Path("sweep/seed_1-bonus_none").rename("sweep/renamed")
    assert run_cli(SWEEP, "frames=96 learner=ppo,a2c seed=0,1 out=sweep").count("Starting") == 2
    assert "Starting" not in run_cli(SWEEP, "seed=1,0 learner=a2c,ppo frames=96 out=sweep")
    assert "Resuming sweep/renamed" in run_cli(SWEEP, "seed=1 frames=96 out=sweep")
    assert list_runs("sweep") == [".", "renamed", "seed_0-bonus_none-learner_a2c", "seed_1-bonus_none-learner_a2c"]


def test_renamed_default_directory_is_reused(run_cli):
    run_cli(SWEEP, "frames=96")
    next(Path("runs").glob("none-*")).rename("runs/renamed")
    assert "Resuming runs/renamed" in run_cli(SWEEP, "frames=96")


def test_evaluation_sweep_reuses_results_until_the_policy_changes(run_cli):
    run_cli("train", RUN_OVERRIDES, "frames=96 out=run")
    command = "eval --multirun checkpoint=run out=sweep"
    run_cli(command, "episodes=1 seed=0,1")
    assert run_cli(command, "episodes=1,2 seed=0,1").count("Evaluating run") == 2
    assert "Evaluating run" not in run_cli(command, "seed=1,0 episodes=2,1")
    run_cli("train", RUN_OVERRIDES, "frames=192 out=run")
    assert run_cli(command, "episodes=1 seed=0,1").count("Evaluating run") == 2


def test_classic_sweep_reuses_complete_results(run_cli):
    command = "classic --multirun study=chain runs=2 out=sweep"
    run_cli(command, "steps=5 seed=0,1")
    Path("sweep/seed_1/figure.png").unlink()
    output = run_cli(command, "steps=5,6 seed=0,1")
    assert (output.count("Reusing"), output.count("Written to")) == (1, 3)


def test_added_seed_does_not_extend_runs_that_reached_their_time_limit(run_cli):
    run_cli(SWEEP, "minutes=1e-6 seed=0,1 out=sweep")
    assert run_cli(SWEEP, "minutes=1e-6 seed=0,1,2 out=sweep").count("already has its 1e-06 minutes") == 2
    assert [read_summary(f"sweep/{name}")["frames"] for name in list_runs("sweep")] == [96] * 3
    run_cli("train", RUN_OVERRIDES, "minutes=1e-6 out=sweep/seed_0-bonus_none")
    assert read_summary("sweep/seed_0-bonus_none")["frames"] == 192


def test_jobs_that_differ_in_their_stop_or_a_fixed_setting_are_separate_runs(run_cli):
    run_cli(SWEEP, "frames=96,192 out=sweep")
    assert "Starting" not in run_cli(SWEEP, "frames=192,96 out=sweep")
    assert run_cli(SWEEP, "frames=96,192 learner.epochs=1 out=sweep").count("Starting") == 2
    assert [read_summary(f"sweep/{name}")["frames"] for name in list_runs("sweep")] == [192, 192, 96, 96]


def test_new_directory_names_its_seed_and_bonus(run_cli):
    Path("a directory with a long name").mkdir()
    file = shutil.copy(ROOT / "examples/disagreement.py", "a directory with a long name")
    run_cli(SWEEP, [f"bonus={file},rnd"], "seed=3 frames=96 out=sweep")
    assert list_runs("sweep") == ["seed_3-bonus_disagreement", "seed_3-bonus_rnd"]
    assert load_train_settings(["paper=none", "bonus=icm"]).out.startswith("runs/icm-none-montezuma-ppo-quick-seed0-")


def test_user_file_in_the_report_directory_is_rejected_before_any_job(run_cli_expecting_error):
    Path("sweep/report").mkdir(parents=True)
    Path("sweep/report/table.md").write_text("USER")
    assert "table.md was not written by this command" in run_cli_expecting_error(SWEEP, "frames=96 seed=0,1 out=sweep")
    assert list_runs("sweep") == []


def test_unexpected_exception_does_not_stop_the_other_jobs():
    with pytest.raises(ReproError, match=r"(?s)1 of 2 jobs failed.*ZeroDivisionError"):
        sweeps.run_sweep("classic", lambda overrides, **_: 0 // int(overrides[0][-1]), ["seed=0,1"])


def test_killed_job_does_not_lose_the_results_of_the_others(monkeypatch):
    monkeypatch.setattr("submitit.core.core.Job._results_timeout_s", 0)
    jobs = [lambda: os.kill(os.getpid(), signal.SIGKILL), lambda: 0]
    killed, finished = launcher.launch_jobs(["hydra/launcher=submitit_local"], jobs, Path("sweep"))
    assert "ended without a result" in killed
    assert finished == 0


def test_slurm_job_is_requeueable_and_signalled_before_its_timeout(monkeypatch):
    Path("bin").mkdir()
    for name in ("sbatch", "srun"):
        Path("bin", name).write_text('#!/bin/sh\ncp "$1" submitted.sh; echo Submitted batch job 7\n')
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}:{os.environ['PATH']}")
    monkeypatch.setattr(launcher, "_wait_for_result", lambda job: job.job_id)
    overrides = ["hydra/launcher=submitit_slurm", "hydra.launcher.partition=gpu", "hydra.launcher.mem_gb=8"]
    assert launcher.launch_jobs(overrides, [int, int], Path("sweep")) == ["7_0", "7_1"]
    options = set(Path("submitted.sh").read_text().split())
    assert {"--requeue", "--signal=USR2@120", "--partition=gpu", "--mem=8GB", "--job-name=repro"} <= options


def test_failed_job_stops_neither_the_other_jobs_nor_the_report(run_cli_expecting_error, reported_directories):
    Path("sweep/seed_0-bonus_none").mkdir(parents=True)
    Path("sweep/seed_0-bonus_none/summary.json").write_text("{}")
    message = run_cli_expecting_error(SWEEP, "frames=96 seed=0,1 out=sweep")
    assert "1 of 2 jobs failed" in message
    assert "no checkpoint to resume" in message
    assert read_summary("sweep/seed_1-bonus_none")["frames"] == 96
    assert reported_directories == ["sweep/seed_1-bonus_none"]


def test_signal_stops_the_whole_sweep():
    started = []

    def run_interrupted_job(overrides, **_):
        started.append(overrides)
        return 128 + signal.SIGINT

    assert (sweeps.run_sweep("classic", run_interrupted_job, ["seed=0,1"]), started) == (130, [["seed=0"]])


def test_job_is_garbage_collected_before_the_next_starts():
    trainer_references, alive = [], []

    def run_job(_, reuse_from):
        alive.extend(reference() for reference in trainer_references)
        trainer_references.append(weakref.ref(build_test_trainer(f"paper=none {TINY_RUN_OVERRIDES}")))
        return 0

    assert (sweeps.run_sweep("classic", run_job, ["seed=0,1"]), alive) == (0, [None])


def test_empty_sweep_is_rejected(run_cli_expecting_error):
    assert "no combination" in run_cli_expecting_error("train --multirun seed=range(0)")


def test_local_job_timeout_is_one_year():
    config = launcher.compose_launcher_config(["hydra/launcher=submitit_local"], Path("sweep"))
    assert config.hydra.launcher.timeout_min == 365 * 24 * 60
