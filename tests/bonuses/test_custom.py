"""Custom bonuses that are loaded from a Python file."""

import shutil
from pathlib import Path

import pytest
from support import ROOT, TINY_RUN_OVERRIDES, assert_same_state, read_progress, read_summary

from repro.cli.sweep_jobs import expand_sweep
from repro.config import load_train_settings
from repro.runs.directory import find_checkpoint

EXAMPLE = ROOT / "examples" / "disagreement.py"
DRAFT_SOURCE = """
import torch
from repro import Bonus

class Draft(Bonus):
    def __init__(self, spaces, accelerator):
        super().__init__(spaces, accelerator)
        self.layer = self.same_layer = torch.nn.Linear(1, 1)
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("seen", torch.zeros(0))

    def novelty(self, transitions):
        values = self.layer(transitions.actions[..., None].float())[..., 0]
        assert self.mean.grad_fn is None
        self.mean = 0.9 * self.mean + 0.1 * values.mean()
        self.seen = torch.cat([self.seen, values.detach().flatten()])
        return (values - self.mean).abs().detach().double().numpy() / len(self.seen)

    def learn(self, transitions, minibatches, generator):
        return {"seen": len(self.seen), "half": 0.5, "weights": self.layer.weight}
"""


def assert_resume_is_exact(run_cli, command):
    run_cli(command, "frames=384 out=uninterrupted")
    for frames in (192, 384):
        run_cli(command, f"frames={frames} out=resumed")
    assert_same_state("uninterrupted", "resumed")


@pytest.mark.parametrize("learner", ["ppo", "a2c", "dqn policy=nature learner.replay_steps=500"])
def test_example_trains_and_resumes_with_every_learner(learner, run_cli):
    shutil.copy(EXAMPLE, "mine.py")
    assert_resume_is_exact(
        run_cli, f"train {TINY_RUN_OVERRIDES} log_steps=6 bonus=mine.py +bonus.options.width=16 learner={learner}"
    )
    errors = [float(row["loss/forward_mse"]) for row in read_progress("uninterrupted")]
    assert errors[-1] < errors[0]
    assert find_checkpoint("uninterrupted").read("bonus")["models.0.0.bias"].shape == (16,)


def test_run_is_named_after_file_and_evaluates_without_executing_it(run_cli, run_cli_expecting_error):
    file = Path(shutil.copy(EXAMPLE, "mon idée.py"))
    command = ("train", TINY_RUN_OVERRIDES, "frames=96", [f"bonus={file}"])
    run_cli(*command)
    (directory,) = Path("runs").iterdir()
    assert directory.name.startswith("mon idée-rnd-maze-ppo-smoke-seed0-")
    file.write_text(file.read_text() + "# saved on Windows\n", "utf-8-sig", newline="\r\n")
    assert "Resuming" in run_cli(*command)
    file.write_text("raise SystemExit('This must not run.')")
    assert "bonus.code_sha256" in run_cli_expecting_error(*command, [f"out={directory}"])
    run_cli("eval episodes=2 video=true out=scored")
    assert read_summary("scored")["trained_frames"] == 96


def test_custom_and_built_in_bonuses_can_be_swept_together():
    shutil.copy(EXAMPLE, "mon idée.py")
    first, second = (load_train_settings(job) for job in expand_sweep(["bonus=mon idée.py,rnd", "out=both"]))
    assert (first.bonus.file, second.bonus.name, second.out) == ("mon idée.py", "rnd", "both/bonus_rnd")


@pytest.mark.filterwarnings("error")
def test_shared_weights_resized_buffers_and_scalar_metrics_are_supported(run_cli):
    Path("draft.py").write_text(DRAFT_SOURCE)
    assert_resume_is_exact(run_cli, f"train {TINY_RUN_OVERRIDES} log_steps=6 bonus=draft.py")
    assert [float(row["loss/seen"]) for row in read_progress("resumed")] == [24, 48, 72, 96]


def test_unsaved_attributes_raise_a_warning(run_cli):
    unsaved_state = "self.calls = 1; self.adam = torch.optim.Adam(self.parameters()); return"
    Path("draft.py").write_text(DRAFT_SOURCE.replace("return {", f"{unsaved_state} {{"))
    with pytest.warns(UserWarning, match=r"will not restore self\.calls, self\.adam\."):
        run_cli("train", TINY_RUN_OVERRIDES, "frames=96 bonus=draft.py")


@pytest.mark.parametrize(
    ("old", "new", "overrides", "expected_message"),
    [
        (".numpy()", ".T", "", "[steps, envs] = [6, 4], and this one is [4, 6]"),
        ("def novelty", "def novelties", "", "one subclass of Bonus with a `novelty` method"),
        ("return {", "return 0.5, {", "", "must return a mapping of metrics"),
        ("class Draft", "class", "", "draft.py, line 5"),
        ("", "", "+bonus.options.width=3", "unexpected keyword argument 'width'"),
    ],
)
def test_invalid_bonus_file_reports_the_cause(old, new, overrides, expected_message, run_cli_expecting_error):
    Path("draft.py").write_text(DRAFT_SOURCE.replace(old, new))
    assert expected_message in run_cli_expecting_error(
        "train", TINY_RUN_OVERRIDES, "frames=96 bonus=draft.py", overrides
    )


@pytest.mark.parametrize(
    ("override", "expected_message"),
    [
        ("bonus.options.power=1", "+bonus.options.power"),
        ("sead=1", "seed"),
        ("seed=0,1", "--multirun"),
        ("bonus=x", "FILE.py"),
    ],
)
def test_invalid_override_reports_the_fix(override, expected_message, run_cli_expecting_error):
    Path("mine.py").touch()
    assert expected_message in run_cli_expecting_error("train bonus=mine.py", override)


def test_custom_bonus_has_rnd_warmup_by_default(run_cli, run_cli_expecting_error):
    Path("draft.py").write_text(
        f"{DRAFT_SOURCE}\n    def warm_up(self, transitions):\n        self.seen = torch.zeros(7)\n"
    )
    for paper in ("none", "rnd"):
        custom, rnd = (load_train_settings([f"paper={paper}", f"bonus={bonus}"]) for bonus in ("draft.py", "rnd"))
        assert (custom.warmup_steps, custom.warmup_games) == (rnd.warmup_steps, rnd.warmup_games) == (6400, None)
    run_cli("train", TINY_RUN_OVERRIDES, "frames=96 bonus=draft.py out=run")
    assert float(read_progress("run")[0]["loss/seen"]) == 7 + 24
    assert "cannot be set" in run_cli_expecting_error("train bonus=draft.py bonus.file=other.py")


STATEFUL_SOURCE = """
import torch
from repro import Bonus

class Stateful(Bonus):
    def __init__(self, spaces, accelerator):
        super().__init__(spaces, accelerator)
        self.register_buffer("total", None)

    def get_extra_state(self):
        return EXTRA_STATE

    def set_extra_state(self, state):
        pass

    def novelty(self, transitions):
        self.total = torch.ones(1) if self.total is None else self.total + 1
        return self.total.expand(transitions.actions.shape)
"""


@pytest.mark.parametrize(("value", "type_name"), [("{}", "dict"), ("torch.eye(2).to_sparse()", "torch.sparse_coo")])
def test_state_that_is_not_a_dense_tensor_is_rejected(value, type_name, run_cli_expecting_error):
    Path("stateful.py").write_text(STATEFUL_SOURCE.replace("EXTRA_STATE", value))
    assert f"`_extra_state` has type {type_name}" in run_cli_expecting_error(
        "train", TINY_RUN_OVERRIDES, "frames=96 bonus=stateful.py"
    )


def test_buffer_registered_as_none_is_restored(run_cli):
    Path("stateful.py").write_text(STATEFUL_SOURCE.replace("EXTRA_STATE", "torch.zeros(1)"))
    assert_resume_is_exact(run_cli, f"train {TINY_RUN_OVERRIDES} bonus=stateful.py")
