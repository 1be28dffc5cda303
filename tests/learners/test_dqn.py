import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import TINY_RUN_OVERRIDES, assert_same_state, build_test_trainer, make_scripted_env

import repro
from repro.envs.protocol import load_protocol
from repro.learners.dqn import compute_action_values
from repro.learners.replay import ReplayBuffer, Sample
from repro.runs.directory import find_checkpoint

DQN = f"paper=none learner=dqn policy=nature {TINY_RUN_OVERRIDES} learner.replay_steps=400 learner.batch_size=4"
CPU = torch.device("cpu")


@given(st.lists(st.integers(4, 60), min_size=2, max_size=2), st.integers(9, 40), st.booleans())
def test_replay_buffer_samples_the_steps_of_finished_episodes(lengths, rows, fill_stack):
    env = make_scripted_env(lengths, height=1, width=1, stack=3, fill_stack=fill_stack, min_noops=1, max_noops=1)
    replay, history = ReplayBuffer(2 * rows, 2, env.protocol, 0.5, CPU), []
    episode_starts = torch.ones(2, dtype=torch.bool)
    for t in range(30):
        observation, step = env.observation.clone(), env.step(torch.zeros(2, dtype=torch.int64))
        history.append((observation, 2 * t + torch.arange(2), step.raw_reward.float(), episode_starts, step.ended))
        episode_starts = step.ended
        if t % 3 == 2:
            observations, *rest = map(torch.stack, zip(*history[-3:], strict=True))
            replay.add(observations[:, :, -1:], *rest)
    observations, _, rewards, _, ends = map(torch.stack, zip(*history, strict=True))
    oldest = 30 - rows + 2 if rows < 30 else 0
    expected = {2 * t + env_index for t in range(oldest, 30) for env_index in (0, 1) if ends[t:, env_index].any()}
    assert len(replay) == len(expected)
    if not expected:
        return
    sample = replay.sample(1000, torch.Generator().manual_seed(0))
    assert set(sample.actions.tolist()) == expected
    for one in map(Sample._make, list(zip(*sample, strict=True))[:60]):
        t, env_index = divmod(int(one.actions), 2)
        remaining_steps = int(ends[t:, env_index].nonzero()[0]) + 1
        assert torch.equal(one.observations, observations[t, env_index])
        assert ends[t, env_index] or torch.equal(one.next_observations, observations[t + 1, env_index])
        assert (one.rewards, one.discounts) == (rewards[t, env_index], 0.5 * (remaining_steps > 1))
        assert float(one.returns) == pytest.approx(
            sum(0.5**k * float(rewards[t + k, env_index]) for k in range(remaining_steps))
        )


def test_a_million_steps_fit_in_eight_gigabytes():
    replay = ReplayBuffer(10**6, 1, load_protocol("standard"), 0.99, CPU)
    assert 7e9 < sum(column.nbytes for column in [replay._images, *replay._get_columns().values()]) < 7.1e9


@pytest.mark.parametrize("double", [False, True])
def test_the_target_mixes_one_step_with_the_return(double):
    trainer = build_test_trainer(f"{DQN} learner.double={double}")
    for network, q in ((trainer.policy.network, [0.0, 2, 1, 0, 0]), (trainer.learner.target, [9.0, 3, 0, 0, 0])):
        network.values.weight.detach().zero_()
        network.values.bias.detach().copy_(torch.tensor(q))
    observations = trainer.rollout.observations[0, :2]
    sample = Sample(observations, observations, torch.tensor([2, 1]), *torch.tensor([[1.0, 2.0], [0.5, 0], [10, 2]]))
    first = 0.9 * (1 + 0.5 * (3 if double else 9)) + 0.1 * 10
    assert trainer.learner.compute_loss(sample)[0].item() == pytest.approx((first - 1 - 0.5) / 2)


def test_epsilon_updates_and_target_copies_follow_their_schedules(monkeypatch):
    schedule = "learner.epsilon_decay_steps=96 learner.steps_per_update=16 learner.steps_per_target_copy=64"
    trainer, copies = build_test_trainer(f"{DQN} {schedule} learner.policy_start_frames=192"), []
    monkeypatch.setattr(trainer.learner.target, "load_state_dict", copies.append)
    epsilons = [trainer.run_iteration(96 * index).metrics["policy/epsilon"] for index in range(8)]
    assert epsilons == pytest.approx([1, 0.7525, 0.505, 0.2575] + [0.01] * 4)
    assert (int(trainer.learner.descent.state_dict()["network.values.bias/step"]), len(copies)) == ((192 - 48) // 16, 2)


def test_a_trained_policy_is_nearly_greedy(run_cli):
    run_cli(f"train {DQN} frames=384 out=run")
    agent, observations = repro.load("run"), torch.randint(256, (50, 1, 44, 44), dtype=torch.uint8)
    assert (
        agent.act(observations).tolist() == compute_action_values(agent.policy.network, observations).argmax(1).tolist()
    )


@pytest.mark.parametrize(
    ("overrides", "cause"), [("policy=gru", "feed-forward"), ("learner.replay_steps=8", "cannot hold")]
)
def test_incompatible_settings_are_rejected(overrides, cause, run_cli_expecting_error):
    assert cause in run_cli_expecting_error(f"train {DQN} {overrides}")


def test_episode_longer_than_the_buffer_is_sampled():
    replay, zeros = ReplayBuffer(60, 1, load_protocol("standard", height=1, width=1), 0.5, CPU), torch.zeros(5, 1) > 0
    for _ in range(40):
        replay.add(torch.zeros(5, 1, 1, 1, 1, dtype=torch.uint8), zeros, torch.ones(5, 1), zeros, zeros)
    sample = replay.sample(50, torch.Generator())
    torch.testing.assert_close(
        (sample.returns, sample.discounts), (torch.full([50], 2.0), torch.full([50], 0.5)), rtol=1e-4, atol=0
    )


@pytest.fixture
def use_five_blocks(monkeypatch):
    monkeypatch.setattr("repro.learners.replay.BLOCK_BYTES", 80 * 44 * 44)


@pytest.mark.usefixtures("use_five_blocks")
def test_checkpoint_rewrites_only_changed_image_blocks(run_cli):
    for frames in (480, 1632, 2112):  # the ring buffer wraps at 1,600
        run_cli(f"train {DQN} frames={frames} out=resumed checkpoint_minutes=1e-9")
    files = sorted(find_checkpoint("resumed").path.glob("replay_*"))
    assert [file.stat().st_nlink for file in files] == [2, 1, 2, 2, 2]
    run_cli(f"train {DQN} frames=2112 out=whole")
    assert_same_state("resumed", "whole")


@pytest.mark.usefixtures("use_five_blocks")
def test_buffer_with_a_missing_block_refills_before_updates_resume(run_cli, run_cli_expecting_error):
    overrides = f"train {DQN} learner.policy_start_frames=480 out=run"
    run_cli(f"{overrides} frames=960")
    block, policy = find_checkpoint("run").path / "replay_001.safetensors", find_checkpoint("run").read("policy")
    block.write_bytes(b"corrupt")
    assert "Delete that file" in run_cli_expecting_error(f"{overrides} frames=1248")
    block.unlink()
    run_cli(f"{overrides} frames=1248")
    assert [len(find_checkpoint("run").read(f"replay_00{n}")["pictures"]) for n in range(3)] == [18, 0, 0]
    torch.testing.assert_close(find_checkpoint("run").read("policy"), policy, rtol=0, atol=0)
