import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import TINY_RUN_OVERRIDES, build_test_trainer, compute_advantages

from repro.envs.step_result import StepResult
from repro.learners.phase_timer import PhaseTimer
from repro.learners.returns import compute_gae
from repro.learners.rewards import RewardMixer, Stream


@given(st.integers(1, 6), st.integers(1, 4), st.floats(0, 1), st.integers(0, 99))
def test_advantages_are_the_discounted_sum_of_td_errors(steps, num_envs, gae_lambda, seed):
    generator = torch.Generator().manual_seed(seed)
    rewards, discounts = torch.rand(2, steps, num_envs, generator=generator)
    values = torch.randn(steps + 1, num_envs, generator=generator)
    errors = rewards + discounts * values[1:] - values[:-1]
    expected = [sum(errors[u] * (gae_lambda * discounts[t:u]).prod(0) for u in range(t, steps)) for t in range(steps)]
    torch.testing.assert_close(compute_gae(rewards, discounts, values, gae_lambda), torch.stack(expected))


def compute_test_returns(overrides="", **signals):
    """Return three steps with extrinsic reward 50, intrinsic reward 1 and value 10, and `signals` on the second."""
    trainer = build_test_trainer(
        f"{TINY_RUN_OVERRIDES} num_envs=1 learner.minibatches=1 learner.rollout_steps=3 learner.gae_lambda=1 "
        f"streams.extrinsic.discount=0.5 streams.intrinsic.discount=0.25 {overrides}"
    )
    trainer.rollout.values.fill_(10)
    trainer.rollout.final_values.fill_(100)
    flags = {name: torch.tensor([[False], [signals.get(name, False)], [False]]) for name in StepResult.__annotations__}
    compute_advantages(trainer, StepResult(**flags | {"reward": torch.full((3, 1), 50)}), torch.ones(3, 1))
    return trainer.rollout


def test_termination_ends_only_the_extrinsic_return():
    rollout = compute_test_returns(game_over=True)
    assert rollout.returns[:, 0, 0].tolist() == [1.5, 1, 6]
    assert rollout.returns[:, 0, 1].tolist() == [1.46875, 1.875, 3.5]
    assert rollout.advantages[:, 0].tolist() == [2 * -8.5 - 8.53125, 2 * -9 - 8.125, 2 * -4 - 6.5]


@pytest.mark.parametrize(
    ("overrides", "signals", "expected"),
    [
        ("", {"life_lost": True}, 4),
        ("learner.end_at_life_loss=true", {"life_lost": True}, 1),
        ("", {"time_limit": True}, 1),
        ("learner.at_time_limit=bootstrap", {"time_limit": True}, 51),
        ("learner.at_time_limit=bootstrap", {"time_limit": True, "game_over": True}, 1),
        ("learner.at_time_limit=ignore", {"time_limit": True}, 10),
        ("learner.clip_rewards=false", {"game_over": True}, 50),
    ],
)
def test_return_at_each_end_signal(overrides, signals, expected):
    assert compute_test_returns(overrides, **signals).returns[1, 0, 0] == expected


def test_a_bonus_raises_the_advantages_of_the_steps_before_it():
    trainer = build_test_trainer(TINY_RUN_OVERRIDES)
    steps, bonus = trainer.collector.collect(trainer.generator, PhaseTimer()), torch.zeros(6, 4)
    compute_advantages(trainer, steps, bonus)
    baseline = trainer.rollout.advantages.clone()
    bonus[3, 1] = 1
    compute_advantages(trainer, steps, bonus)
    expected = torch.zeros(6, 4)
    expected[:4, 1] = (0.99 * 0.95) ** torch.arange(3, -1, -1)
    torch.testing.assert_close(trainer.rollout.advantages - baseline, expected)


def test_intrinsic_weight_changes_the_update_without_extrinsic_reward():
    weak, strong = (build_test_trainer(f"{TINY_RUN_OVERRIDES} streams.intrinsic.weight={weight}") for weight in (0, 1))
    for trainer in (weak, strong):
        trainer.run_iteration(0)
    assert not torch.equal(weak.policy.logits.weight, strong.policy.logits.weight)


def test_truncation_bootstraps_from_the_final_observation():
    trainer = build_test_trainer(
        f"{TINY_RUN_OVERRIDES} precision=float32 protocol.max_frames=24 learner.at_time_limit=bootstrap"
    )
    trainer.collector.collect(trainer.generator, PhaseTimer())
    env, rollout = trainer.collector.envs[0], trainer.rollout
    expected = trainer.policy(env.final_observation[None], rollout.hidden_states[0], rollout.episode_starts[:1])[1][0]
    torch.testing.assert_close(rollout.final_values[-1], expected.detach())
    assert not torch.equal(rollout.final_values[-1], rollout.values[-1])


def test_the_logged_intrinsic_reward_is_the_same_wherever_it_is_normalized(monkeypatch):
    in_bonus, in_stream = (
        build_test_trainer(TINY_RUN_OVERRIDES),
        build_test_trainer(f"{TINY_RUN_OVERRIDES} streams.intrinsic.divide_by=return_spread"),
    )
    monkeypatch.setattr(in_stream.bonus, "rewards", lambda transitions, novelty: novelty)
    expected, actual = (trainer.run_iteration(0).metrics for trainer in (in_bonus, in_stream))
    assert actual["bonus/reward_per_step"] != pytest.approx(actual["bonus/raw_per_step"], rel=0.1)
    for name in ("bonus/reward_per_step", "bonus/reward_max_per_step"):
        assert actual[name] == pytest.approx(expected[name])


def test_the_logs_have_the_scaled_and_clipped_intrinsic_reward_and_the_value_targets(monkeypatch):
    trainer = build_test_trainer(f"{TINY_RUN_OVERRIDES} streams.intrinsic.bonus=0.5 streams.intrinsic.clip=1")
    monkeypatch.setattr(trainer.bonus, "rewards", lambda *_: torch.arange(4.0).expand(6, 4))
    metrics = trainer.run_iteration(0).metrics
    assert (metrics["bonus/reward_per_step"], metrics["bonus/reward_max_per_step"]) == (2.5 / 4, 1)
    assert metrics["value/intrinsic_target_mean"] == pytest.approx(float(trainer.rollout.returns[..., 1].mean()))


@pytest.mark.parametrize(("divide_by", "expected"), [("return_spread", [0, 2]), ("unclipped_return_spread", [0, 1.5])])
def test_stream_clips_before_or_after_dividing(divide_by, expected):
    stream = Stream(game=0, bonus=1, discount=0, episodic=False, weight=1, clip=1.5, divide_by=divide_by)
    mixer = RewardMixer({"intrinsic": stream}, False, 1, torch.device("cpu"))
    (rewards,) = mixer.mix_rewards(torch.zeros(2, 1), torch.tensor([[0.0], [100.0]]))
    assert rewards[:, 0].tolist() == pytest.approx(expected, abs=1e-3)
