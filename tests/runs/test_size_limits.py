"""Settings that exceed a size limit or the available memory are rejected by name."""

import pytest
import torch
from support import TINY_RUN_OVERRIDES

from repro import allocation, cli
from repro.runs import memory

TRAIN = f"train {TINY_RUN_OVERRIDES}"
BILLION = 10**9


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"train -m seed=range({BILLION})", "limit of 10,000 jobs"),
        (f"train -m seed=shuffle(range({10**30}))", "limit of 10,000 jobs"),
        ("classic -m sigma=range(0,1,1e-12)", "limit of 10,000 jobs"),
        ("explore -m seed=range(200) search.batch=range(1,200)", "limit of 10,000 jobs"),
        ("train -m seed=range(0,5,0)", "step of 0"),
        (f"train policy.channels={'[' * 1000}{']' * 1000}", "nested too deeply"),
        (f"{TRAIN} frames={10**400}", "frames="),
        (f"{TRAIN} threads={BILLION}", "threads="),
        (f"{TRAIN} policy.trunk_width={BILLION}", "policy.trunk_width="),
        (f"{TRAIN} bonus.channels=[8,{BILLION},8]", "bonus.channels.1="),
        (f"{TRAIN} bonus=pixelcnn bonus.blocks={BILLION}", "bonus.blocks="),
        (f"{TRAIN} protocol.max_noops={BILLION}", "protocol.max_noops="),
        (f"{TRAIN} protocol.pooled_frames={BILLION}", "protocol.pooled_frames="),
        (f"{TRAIN} learner.epochs={BILLION}", "learner.epochs="),
        (f"{TRAIN} learner=dqn learner.batch_size={BILLION}", "learner.batch_size="),
        (f"{TRAIN} learner=dqn learner.replay_steps={10**12}", "learner.replay_steps="),
        (f"train paper=robustify recipe=fast fast.teacher.rollout_steps={BILLION}", "fast.teacher.rollout_steps="),
        ("train paper=robustify backward.extra_frames_exponent=1000", "extra_frames_exponent="),
        (f"explore env=maze search.batch={10**12}", "environments on maze"),
        (f"explore env=pong backend=ale refit=false search.batch={BILLION}", "environments on ale"),
        (f"explore env=maze search.rollout_steps={BILLION}", "search.rollout_steps="),
        (f"explore env=maze cells=downscaled refit=true refitting.sample_size={BILLION}", "refitting.sample_size="),
        (f"eval episodes={BILLION} num_envs={BILLION}", "episodes="),
        (f"bench parts=[counts] games=[pong] key_counts=[{10**12}]", "key_counts="),
    ],
    ids=lambda value: value[-40:],
)
def test_oversized_setting_is_rejected_by_name(command, cause, run_cli_expecting_error):
    assert cause in run_cli_expecting_error(command)


def test_networks_that_exceed_memory_are_rejected(run_cli_expecting_error, monkeypatch):
    monkeypatch.setattr(memory, "get_host_memory_bytes", lambda: 10**8)
    assert "a layer of shape (4096, 4096)" in run_cli_expecting_error(TRAIN, "policy.core_width=4096")


@pytest.mark.parametrize("allocate", [bytearray, torch.empty])
def test_failed_allocation_is_reported_without_a_traceback(allocate, run_cli_expecting_error, monkeypatch):
    monkeypatch.setitem(cli.COMMANDS, "list", lambda _: allocate(2**58))
    assert "out of memory" in run_cli_expecting_error("list")


def test_address_space_limit_bounds_host_memory(monkeypatch):
    monkeypatch.setattr(allocation.resource, "getrlimit", lambda _: (1000, 1000))
    assert allocation.get_host_memory_bytes() == 1000
