"""What a bonus receives from the trainer, and what a checkpoint saves of it."""

import shutil
from pathlib import Path

import pytest
import torch
from rollouts import CPU, SPACES, make_transitions
from support import ROOT, TINY_RUN_OVERRIDES, assert_same_state, build_test_trainer, make_scripted_env, read_progress

from repro import Bonus, EpisodicCounts, make_bonus
from repro.envs.replay import Episode
from repro.errors import ReproError, SettingError
from repro.learners.phase_timer import PhaseTimer
from repro.learners.trainer import compose_trainer
from repro.runs import rendering
from repro.runs.checkpoint import save_checkpoint
from repro.runs.directory import find_checkpoint

TRAIN = f"train {TINY_RUN_OVERRIDES} paper=none log_steps=6 policy.channels=[2,2,2] policy.trunk_width=8"
OPTIMIZERS_SOURCE = """
import torch
from repro import Bonus, Descent, OptimizerSettings

class Ensemble(Bonus):
    def __init__(self, spaces, accelerator, num_envs):
        super().__init__(spaces, accelerator)
        self.layers = torch.nn.ModuleList(torch.nn.Linear(num_envs, num_envs) for _ in range(3))
        self.adams = [torch.optim.Adam(layer.parameters()) for layer in self.layers[:2]]
        adam = OptimizerSettings("adam", 1e-3, 1e-8, 0.999, None)
        self.other = Descent(self.layers[2], lambda x: (self.layers[2](x).square().mean(), {}), adam, accelerator)

    def novelty(self, transitions):
        return sum(layer(transitions.actions.float()) for layer in self.layers).abs()

    def learn(self, transitions, minibatches, generator):
        for layer, adam in zip(self.layers, self.adams):
            adam.zero_grad()
            layer(transitions.actions.float()).square().mean().backward()
            adam.step()
        return self.other.run([(transitions.actions.float(),)])
"""


def train_with_and_without_interruption(run_cli, overrides):
    run_cli(TRAIN, overrides, "frames=384 out=uninterrupted")
    for frames in (192, 384):
        run_cli(TRAIN, overrides, f"frames={frames} out=resumed")
    assert_same_state("uninterrupted", "resumed")


@pytest.mark.parametrize("groups", [1, 2])
def test_final_observations_are_those_before_each_reset(groups):
    trainer = build_test_trainer(
        f"{TINY_RUN_OVERRIDES} recipe=maze bonus=ride groups={groups} learner.rollout_steps=24"
    )
    for index, env in enumerate(trainer.collector.envs):
        env._episode_frames[:] = 4 * (index + torch.arange(env.num_envs).numpy())  # staggers the time limits
    states = trainer.collector.state_dict()
    steps = trainer.collector.collect(trainer.generator, PhaseTimer())
    transitions = trainer.rollout.transitions
    assert transitions.episode_starts.equal(torch.cat([torch.ones(1, 4, dtype=torch.bool), steps.ended[:-1]]))
    assert len(transitions.final_observations) == transitions.truncated.sum() == 8

    assert transitions.select_envs(slice(1, 3)).next_observations.equal(transitions.next_observations[:, 1:3])
    trainer.collector.load_state_dict(states)
    for actions, next_observations in zip(transitions.actions, transitions.next_observations, strict=True):
        group_data = zip(trainer.collector.envs, actions.chunk(groups), next_observations.chunk(groups), strict=True)
        for env, group_actions, actual in group_data:
            ended = env.step(group_actions).ended
            assert actual.equal(torch.where(ended[:, None, None, None], env.final_observation, env.observation))


def test_bonus_receives_the_end_signals_and_the_unclipped_reward():
    learner = build_test_trainer(f"{TINY_RUN_OVERRIDES} bonus=none num_envs=2 learner.minibatches=1").learner
    # A step has 4 frames, each with reward 1. Environment 0 terminates on frame 6, and 1 loses a life on frame 7.
    env = make_scripted_env([6, 99], [99, 7], width=44, stack=1, max_frames=16)
    learner.rollout.state_info[0] = learner.rollout.state_info[0][..., :1]
    trainer = compose_trainer([env], learner, 0)
    trainer.run_iteration(0)
    transitions = trainer.rollout.transitions
    assert transitions.extrinsic_reward.T.tolist() == [[4, 2, 4, 2, 4, 2], [4] * 6]
    assert transitions.terminated.T.tolist() == [[0, 1, 0, 1, 0, 1], [0] * 6]
    assert transitions.truncated.T.tolist() == [[0] * 6, [0, 0, 0, 1, 0, 0]]
    assert transitions.life_lost.T.tolist() == [[0] * 6, [0, 1, 0, 0, 0, 1]]


def test_final_observations_are_collected_only_on_request():
    trainer = build_test_trainer(f"{TINY_RUN_OVERRIDES} bonus=lifelong_visits")
    trainer.run_iteration(0)
    with pytest.raises(ReproError, match="uses_final_observations = True"):
        _ = trainer.rollout.transitions.next_observations


def test_episodic_counts_are_pruned():
    counts, keys = EpisodicCounts(), torch.arange(12).view(6, 2)
    for episode_id in range(100):
        rollout = make_transitions(torch.zeros(6, 2, 1), episode=torch.full((6, 2), episode_id))
        keys += 12
        assert (counts.visit_steps(rollout, keys[:-1], keys[1:]) == 1).all()
    assert len(counts) <= 32


@pytest.mark.filterwarnings("error")
def test_every_optimizer_is_restored(run_cli):
    Path("ensemble.py").write_text(OPTIMIZERS_SOURCE)
    train_with_and_without_interruption(run_cli, "bonus=ensemble.py")
    checkpoint = find_checkpoint("resumed")
    state = checkpoint.read("bonus_extra_optimizers")
    assert [state[key] for key in ("adams.0:0/step", "adams.1:0/step", "other:weight/step")] == [4, 4, 4]

    # An earlier release did not save these optimizers.
    states = {name: checkpoint.read(name) for name in checkpoint.checksums if name != "bonus_extra_optimizers"}
    save_checkpoint(checkpoint.path.parent, checkpoint.metadata, states, {})
    run_cli(TRAIN, "bonus=ensemble.py frames=480 out=resumed")
    assert find_checkpoint("resumed").read("bonus_extra_optimizers")["other:weight/step"] == 1


@pytest.mark.filterwarnings("error")
def test_nested_built_in_bonus_is_warmed_up_trained_and_restored(run_cli):
    shutil.copy(ROOT / "examples" / "noveld.py", "mine.py")
    train_with_and_without_interruption(run_cli, "bonus=mine.py")
    checkpoint = find_checkpoint("resumed")
    assert float(read_progress("resumed")[-1]["loss/predictor_mse_rnd"]) > 0
    assert checkpoint.read("bonus_extra_optimizers")["rnd.descent:dense.0.bias/step"] == 4 * 16
    assert int(checkpoint.read("bonus")["rnd.pixels.count"]) == 4 * (12 + 24)


@pytest.mark.parametrize("name", ["e3b", "ngu", "noveld"])
def test_video_scores_an_episode_with_empty_episodic_state(name, monkeypatch):
    trainer = build_test_trainer(f"{TINY_RUN_OVERRIDES} recipe=maze bonus={name}")
    untrained, protocol = build_test_trainer(f"{TINY_RUN_OVERRIDES} recipe=maze bonus={name}"), trainer.rollout.protocol
    trainer.collector.collect(trainer.generator, PhaseTimer())
    trainer.bonus.novelty(trainer.rollout.transitions)
    if name == "ngu":  # its lifelong statistics are not episodic state
        untrained.bonus.distance_totals.copy_(trainer.bonus.distance_totals)
        for bonus in (trainer.bonus, untrained.bonus):
            bonus.rnd.score_errors = lambda images: torch.zeros(len(images))

    def score_episode(bonus):
        chunks = rendering.replay_as_transitions(Episode(7, bytes([2, 2, 3, 0, 2]), 0), "maze", protocol, CPU.device)
        return torch.cat([bonus.novelty(transitions) for transitions in chunks])

    expected = score_episode(untrained.bonus)
    monkeypatch.setattr(rendering, "_CHUNK_STEPS", 2)
    torch.testing.assert_close(score_episode(trainer.bonus), expected, rtol=1e-3, atol=1e-5)
    assert expected.any()


def test_make_bonus_rejects_an_override_without_effect():
    assert isinstance(make_bonus("simhash", SPACES, CPU, 2, "bonus.bits=4"), Bonus)
    with pytest.raises(SettingError, match=r"learner\.epochs=2 has no effect"):
        make_bonus("simhash", SPACES, CPU, 2, "learner.epochs=2")
