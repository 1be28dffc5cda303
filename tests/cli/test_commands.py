"""The subcommands, the make targets, and the commands in the docs."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, TINY_RUN_OVERRIDES, read_summary

from repro.cli import COMMANDS
from repro.cli.launcher import compose_launcher_config
from repro.cli.sweep_jobs import expand_sweep
from repro.config import load_explore_settings, load_train_settings, resolve_config
from repro.config.overrides import is_launcher_override


def test_default_run_directory_depends_only_on_the_experiment():
    def get_directory(overrides):
        return load_train_settings(overrides.split()).out

    assert get_directory("") == get_directory("frames=1e6 device=cpu learner.epochs=4")
    assert get_directory("") == "runs/rnd-montezuma-ppo-quick-seed0"
    ablations = ["seed=1", "policy=gru", "bonus=dynamics", "bonus=none", "learner.epochs=3", "protocol.sticky=0", ""]
    assert len({get_directory(overrides) for overrides in ablations}) == len(ablations)
    assert load_explore_settings(["env=pong"]).out == "runs/go-explore-pong-downscaled-quick-seed0"


@pytest.mark.parametrize("name", ["my run", "résumé, 2", "a=b", "${x}", "[1]"])
def test_path_value_is_literal(name):
    assert load_train_settings([f"out={name}"]).out == name


def test_sweep_runs_each_combination_in_its_own_directory(run_cli):
    output = run_cli(
        "train --multirun", TINY_RUN_OVERRIDES, ["out=my sweep"], "frames=96 seed=0,1 paper=none learner=ppo,a2c"
    )
    assert [read_summary(path)["frames"] for path in Path("my sweep").glob("seed_*")] == [96] * 4
    assert Path("my sweep/report/curves.png").exists()
    assert "my sweep/report" in output


def test_last_override_of_a_key_wins():
    (arguments,) = get_make_commands("curiosity ARGS='bonus=vae seed=3,4'")
    settings = [load_train_settings(job) for job in expand_sweep(arguments[2:])]
    assert [(job.bonus.name, job.seed) for job in settings] == [("vae", 3), ("vae", 4)]


def test_help_and_list_do_not_import_torch():
    program = """
import sys
from repro.cli import main
for arguments in (["--help"], ["list"], ["train", "--help"]):
    assert main(arguments) == 0
assert not {"torch", "numba", "matplotlib"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "list"])
def test_every_command_accepts_seed_and_out_and_prints_help(command, run_cli):
    values = resolve_config(command, ["seed=3", "out=output"])
    assert (values["seed"], values["out"]) == (3, "output")
    assert "seed:" in run_cli(command, "--help")


def test_list_shows_games_and_releases(run_cli):
    assert {"montezuma", "maze", "robustify", "go-explore-montezuma"} <= set(run_cli("list").split())


def get_make_commands(target):
    """Return the arguments of each `repro` command in a dry run of `make TARGET`."""
    # An outer `make test ARGS=...` exports its variables, both by name and in MAKEFLAGS.
    arguments, environment = ["make", "-sn", "-C", ROOT, *shlex.split(target)], {"PATH": os.environ["PATH"]}
    result = subprocess.run(arguments, env=environment, capture_output=True, text=True, check=True)
    return [shlex.split(line)[1:] for line in result.stdout.splitlines() if line.startswith(".venv/bin/repro")]


def test_make_targets_ignore_the_variables_of_an_outer_make(monkeypatch):
    for name, value in {"MAKEFLAGS": " -- ARGS=--durations=5", "ARGS": "--durations=5", "SEED": "3"}.items():
        monkeypatch.setenv(name, value)
    assert get_make_commands("rnd") == [["train", "paper=rnd", "env=montezuma", "budget=quick", "seed=0"]]


def test_make_reproduce_passes_only_an_explicit_seed():
    assert get_make_commands("reproduce NAME=icm-mario MINUTES=5") == [["reproduce", "name=icm-mario", "minutes=5"]]
    assert get_make_commands("reproduce SEED=3") == [["reproduce", "seed=3"]]


@pytest.mark.parametrize(
    "target", ["rnd LEARNER=a2c", "go-explore", pytest.param("rnd ENV=pitfall", marks=pytest.mark.slow)]
)
def test_make_targets_run_on_the_compiled_emulator(target, run_cli):
    (command,) = get_make_commands(f"{target} BUDGET=smoke ARGS='frames=1024 threads=1'")
    assert "of the full" in run_cli(command)
    (directory,) = Path("runs").iterdir()
    assert read_summary(directory)["backend"] == "vcs"


def test_every_command_in_the_docs_resolves(monkeypatch):
    monkeypatch.chdir(ROOT)  # where the example bonus is
    text = "".join(page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    matches = re.findall(r"(?:^|`|-m )((?:repro|make) [a-z][^`\n]*)", text.replace("\\\n", ""), re.MULTILINE)
    lines = {line.partition(" #")[0] for line in matches}
    assert len(lines) > 20
    for line in lines:
        program, *arguments = shlex.split(line)
        for command, *overrides in get_make_commands(shlex.join(arguments)) if program == "make" else [arguments]:
            assert command in COMMANDS, line
            overrides = [override for override in overrides if "=" in override]
            if launcher_overrides := list(filter(is_launcher_override, overrides)):
                compose_launcher_config(launcher_overrides, Path("logs"))
                overrides = [override for override in overrides if override not in launcher_overrides]
            jobs = expand_sweep(overrides) if "--multirun" in line or program == "make" else [overrides]
            for job in {tuple(jobs[0]), tuple(jobs[-1])} if command != "list" else []:
                resolve_config(command, job)


def test_benchmark_writes_a_summary(run_cli):
    run_cli("bench parts=[counts] games=[montezuma] key_counts=[100] seconds=0.01 threads=1 device=cpu out=bench")
    assert read_summary("bench")["counts"][0]["visits_per_second"] > 0


@pytest.mark.slow
def test_benchmarks_report_ratios(run_cli):
    sizes = "sizes=[4] training_envs=4 archive_sizes=[2000] bonuses=[cts] bonus_rollout_steps=2 key_counts=[100]"
    workload = "'paper=coex learner=a2c num_envs=2'"
    workloads = [f"workloads=[{workload}]", f"deep_workloads=[{workload}]"]
    run_cli(f"bench games=[montezuma] {sizes} seconds=0.01 threads=1 device=cpu out=bench", workloads)
    results = json.loads(Path("bench/summary.json").read_text())
    assert {"vcs_ratio", "vcs_deep_ratio", "ale_ratio"} <= results["emulation"][0].keys()
    assert [row["trainer"].split()[2] for row in results["training"][:2]] == ["vcs,", "ale,"]
    assert results["training"][2]["trainer"].endswith("dense")
    assert results["training"][3]["peer_ratio"] == 1
    assert [row["start"] for row in results["deduplication"]] == ["reset", "deep"]
    assert all(row["dense_ratio"] == row["deduplicated"] / row["dense"] for row in results["deduplication"])
    assert [(row["bonus"], row["bare_learner_ratio"] == 1) for row in results["bonuses"]] == [("none", 1), ("cts", 0)]
    assert results["counts"][0]["visits_per_second"] > 0
    assert results["exploration"][0]["archive_MB"] > 1
