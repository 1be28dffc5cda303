"""`repro reproduce`: the plan, the status table and the scheduler."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import TINY_RUN_OVERRIDES, read_summary

from repro import paths
from repro.reproduce.locks import claim_run
from repro.reproduce.scheduler import _start_subprocess
from repro.reproduce.status import format_status, is_below_curve
from repro.results import published
from repro.results.plan import load_plan, select_runs
from repro.results.records import load_record
from repro.runs.directory import RunDirectory

TINY_COMMAND = f"repro train paper=none {TINY_RUN_OVERRIDES.replace(' threads=1', '')} log_steps=6"
ARGUMENTS = ["reproduce", "plan=plan.yaml", "out=queue", "threads=1", "device=cpu"]


def write_plan(*entries):
    defaults = {"command": TINY_COMMAND, "frames": 96}
    Path("plan.yaml").write_text(yaml.safe_dump({"entries": [defaults | entry for entry in entries]}))


def select_default_runs(hardware, pattern=None, seed=None):
    return select_runs(load_plan(), hardware, Path("queue"), pattern, seed)


def parse_rows(output):
    header, _, *rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in output.splitlines() if "|" in line]
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def write_rnd_run(frames, scores):
    """Write the logs of the first CPU run, with 2,000 frames/s in its first row and 10,000 afterwards."""
    (run,) = select_default_runs("cpu", "rnd-montezuma")
    run.directory.mkdir(parents=True, exist_ok=True)
    (run.directory / "config.yaml").write_text(yaml.safe_dump(run.settings.to_dict()))
    (run.directory / "summary.json").write_text(json.dumps({"frames": int(frames[-1])}))
    seconds = frames[0] / 2000 + (frames - frames[0]) / 10_000
    rows = [f"{row[0]:.0f},{row[1]},{row[2]}\n" for row in zip(frames, seconds, scores, strict=True)]
    (run.directory / "progress.csv").write_text("frames,seconds,score_mean\n" + "".join(rows))
    return run


def test_every_planned_command_resolves():
    runs = {run.entry.command: run for hardware in ("cpu", "gpu") for run in select_default_runs(hardware)}
    for run in runs.values():
        assert run.settings.stop_condition == (run.entry.frames, None)


def test_hardware_selects_entries_and_only_different_settings_get_another_directory():
    cpu_run, gpu_run = select_default_runs("cpu")[0], select_default_runs("gpu")[0]
    assert (cpu_run.name, cpu_run.settings.num_envs, cpu_run.entry.frames) == ("rnd-montezuma-seed0", 32, 10**8)
    assert (gpu_run.name, gpu_run.settings.num_envs) == ("rnd-montezuma-gpu-seed0", 128)
    (cpu_run,), (gpu_run,) = (select_default_runs(hardware, "coex-montezuma") for hardware in ("cpu", "gpu"))
    assert cpu_run.directory == gpu_run.directory
    assert (cpu_run.entry.frames, gpu_run.entry.frames) == (10**8, 4 * 10**8)


@pytest.mark.parametrize(
    ("pattern", "seed", "expected"),
    [
        ("icm-mario", None, ["icm-mario-seed0", "icm-mario-seed1", "icm-mario-seed2"]),
        ("icm-mario-seed1", None, ["icm-mario-seed1"]),
        ("grid-rnd-*-mario", 7, ["grid-rnd-ppo-mario-seed7", "grid-rnd-a2c-mario-seed7"]),
    ],
)
def test_name_and_seed_select_runs(pattern, seed, expected):
    assert [run.name for run in select_default_runs("cpu", pattern, seed)] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("icm-maro", "Did you mean icm-mario"),
        ("coex-montezuma-ppo device=cpu", "no entry coex-montezuma-ppo for a CPU"),
        ("icm-mario rnd-montezuma", "one name"),
        ("minutes=0", "minutes=0"),
        ("device=tpu", "device=tpu"),
        ("device=cudax status=true", "device=cudax"),
        ("threads=2000", "threads=2000"),
        ("plan=missing.yaml", "missing.yaml"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message, run_cli_expecting_error):
    assert message in run_cli_expecting_error("reproduce", arguments)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([{"name": "../a"}], "The name '../a'"),
        ([{"name": "a", "command": "repro eval"}], "must start with"),
        ([{"name": "a", "command": "repro train seed=1"}], "has seed="),
        ([{"name": "a", "frames": 0}], "frames=0"),
        ([{"name": "a"}, {"name": "a", "command": "repro train"}], "two different commands"),
        ([{"name": "a", "matrix": {key: list(range(100)) for key in "xyz"}}], "1,000,000 runs"),
    ],
)
def test_invalid_plans_are_rejected(entries, message, run_cli_expecting_error):
    write_plan(*entries)
    assert message in run_cli_expecting_error(ARGUMENTS)


def test_plan_accepts_exponent_notation_and_a_fractional_target():
    Path("plan.yaml").write_text("entries: [{name: a, command: repro train, frames: 2.5e7, target: 0.9}]")
    (entry,) = load_plan(Path("plan.yaml"))
    assert (entry.frames, entry.target) == (25_000_000, 0.9)


def test_status_compares_at_equal_frames_and_uses_the_recent_rate(run_cli):
    write_rnd_run(np.arange(1, 76) * 1e6, np.full(75, 800))
    files = sorted(Path().rglob("*"))
    output = run_cli("reproduce rnd-montezuma status=true out=queue device=cpu")
    assert parse_rows(output)["rnd-montezuma-seed0"] == {
        "Run": "rnd-montezuma-seed0",
        "State": "stopped",
        "Frames": "75M of 100M",
        "Score": "800",
        "Paper": "1,625 at 75M",  # halfway between 850 and 2,400, the curve for 32 environments
        "Frames/s": "10,000",
        "Time left": "41.7 min",
    }
    assert sorted(Path().rglob("*")) == files


def test_status_flags_a_low_run_and_reports_other_settings():
    run = write_rnd_run(np.arange(1, 76) * 1e6, np.full(75, 400))
    assert "rnd-montezuma-seed0: below half of the paper's curve" in format_status([run])
    assert "differs from the plan in seed" in format_status([replace(run, seed=1)])


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([0] * 10, True),
        ([99] * 7 + [39, 44, 49], True),
        ([0] * 7 + [40, 0, 0], False),
        ([0] * 9 + [50], False),
        ([0] * 5, False),  # the window starts before the curve
        ([np.nan] * 10, False),
    ],
)
def test_flag_needs_every_score_in_the_window_below_half(scores, expected):
    result = {"frames": 100, "score": 100, "curve": [[50, 50, None]], "statistic": published.FINAL_MEAN}
    curves = {"frames": 10.0 * np.arange(1, len(scores) + 1), "score_mean": np.array(scores)}
    assert is_below_curve(replace(load_record(paths.RELEASED / "rnd-pitfall"), curves=curves), result) == expected


def test_failed_and_locked_runs_do_not_block_the_others(run_cli, run_cli_expecting_error):
    write_plan({"name": "invalid", "command": "repro train paper=missing"}, {"name": "a", "seeds": [0, 1, 2]})
    with claim_run(Path("queue/a-seed0")), RunDirectory(Path("queue/a-seed1")).acquire_lock():
        assert "1 of 2 runs failed:\n  invalid-seed0: exit status 1" in run_cli_expecting_error(ARGUMENTS)
        rows = parse_rows(run_cli(ARGUMENTS, "status=true"))
    assert [row["State"] for row in rows.values()] == ["error", "running", "running", "finished"]
    assert [path.parent.name for path in Path("queue").glob("*/summary.json")] == ["a-seed2"]
    output = run_cli(ARGUMENTS, "a-seed2")
    assert "Every run is finished" in output
    assert "repro train" not in output


def test_gpu_is_probed_in_another_process_and_its_runs_require_it(run_cli_expecting_error, monkeypatch):
    def record_process_id(device):
        Path("process_id").write_text(str(os.getpid()))

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("repro.nn.devices.diagnose_gpu", record_process_id)
    monkeypatch.setattr("repro.reproduce.scheduler._start_subprocess", lambda _: subprocess.Popen(["false"]))
    write_plan({"name": "a", "hardware": "gpu"})
    assert "device=cuda`" in run_cli_expecting_error("reproduce plan=plan.yaml")
    assert int(Path("process_id").read_text()) != os.getpid()


def test_time_limit_stops_a_run_and_starts_no_other(run_cli):
    write_plan({"name": "a", "frames": 10**9, "seeds": [0, 1]})
    output = run_cli(ARGUMENTS, "minutes=0.02")
    assert "Unfinished runs: 2, of which 0 in other processes" in output
    assert "seed=1" not in output


def test_starting_subprocess_ignores_sigint_and_exits_silently_on_sigterm(capfd):
    with _start_subprocess([*TINY_COMMAND.split()[1:], "frames=1e9"]) as process:
        process.send_signal(signal.SIGINT)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert not capfd.readouterr().err


@pytest.mark.slow
def test_concurrent_invocations_take_different_runs_and_resume_after_a_signal(run_cli, wait_until):
    write_plan({"name": "a", "frames": 10**9, "seeds": [0, 1]})
    processes = [subprocess.Popen([sys.executable, "-m", "repro", *ARGUMENTS]) for _ in range(2)]
    try:
        logs = [Path(f"queue/a-seed{seed}/progress.csv") for seed in (0, 1)]
        wait_until(lambda: all(log.exists() and log.read_text().count("\n") > 1 for log in logs), interval_seconds=0.1)
        for process, signal_number in zip(processes, (signal.SIGINT, signal.SIGTERM), strict=True):
            process.send_signal(signal_number)
        assert [process.wait(120) for process in processes] == [130, 143]
    finally:
        for process in processes:
            process.kill()
    stopped_frames = read_summary("queue/a-seed0")["frames"]
    assert stopped_frames == load_record(Path("queue/a-seed0")).frames

    write_plan({"name": "a", "frames": stopped_frames + 96})
    rows_before = logs[0].read_text()
    assert "Every run is finished" in run_cli(ARGUMENTS)
    assert read_summary("queue/a-seed0")["frames"] == stopped_frames + 96
    assert logs[0].read_text().startswith(rows_before)
