"""Parameter-space noise against action-space noise, on chains where the large reward requires consistent actions."""

import math
from itertools import product

import numpy as np
from numpy.random import Generator

from repro.classic.deep import builders
from repro.classic.deep.networks import ActorCritic, Mlp, QNetwork, predict_outputs
from repro.classic.deep.parameter_noise import EPSILON, ParameterNoiseDqn, ParameterNoisePpo, PerturbedMlp
from repro.classic.deep.task_emulator import make_observations
from repro.classic.deep.tasks import Chain
from repro.classic.resources import require_memory, track_progress
from repro.classic.result import StudyResult
from repro.classic.sample_complexity import build_sample_complexity_result
from repro.learners.dqn import DqnLearner
from repro.learners.learner import Learner
from repro.learners.on_policy import OnPolicyLearner
from repro.learners.policy import Policy
from repro.learners.trainer import Trainer

LENGTHS = (10, 20, 100)
METHODS: dict[str, type[Learner]] = {
    "dqn_parameter_noise": ParameterNoiseDqn,
    "dqn_epsilon_greedy": DqnLearner,
    "ppo_parameter_noise": ParameterNoisePpo,
    "ppo_action_noise": OnPolicyLearner,
}
NUM_ENVS, REQUIRED_OPTIMAL_EPISODES, HIDDEN_SIZES = 20, 100, (16, 16)


def build_chain_trainer(learner_class: type[Learner], chain: Chain) -> tuple[Trainer, Policy]:
    """Return a trainer that uses `learner_class` on `chain`, and its network."""
    mlp = PerturbedMlp([chain.observation_size, *HIDDEN_SIZES, chain.num_actions])
    stream = builders.make_stream(0.999, chain.REWARD_SCALE)
    if issubclass(learner_class, OnPolicyLearner):
        policy = ActorCritic(mlp, Mlp([chain.observation_size, *HIDDEN_SIZES, 1]))
        ppo_settings = builders.make_ppo_settings(
            rollout_steps=chain.horizon, minibatches=2, optimizer=builders.make_adam_settings(1e-3)
        )
        return builders.build_trainer(learner_class, ppo_settings, stream, policy, chain, NUM_ENVS), policy
    steps, network = NUM_ENVS * chain.horizon, QNetwork(mlp)
    settings = builders.make_dqn_settings(
        rollout_steps=chain.horizon,
        batch_size=64,
        steps_per_update=steps // 20,
        steps_per_target_copy=steps // 4,
        replay_steps=100 * steps,
        final_epsilon=0 if learner_class is ParameterNoiseDqn else EPSILON,
        epsilon_decay_steps=1 if learner_class is ParameterNoiseDqn else 5 * steps,
        monte_carlo_weight=0.1,  # at about one update per episode, one-step targets converge too slowly
        optimizer=builders.make_adam_settings(1e-3),
    )
    return builders.build_trainer(learner_class, settings, stream, network, chain, NUM_ENVS), network


def count_episodes_to_solve(learner_class: type[Learner], chain: Chain, episodes: int, rng: Generator) -> float:
    """Return the episodes collected before the greedy policy becomes stably optimal, or infinity after `episodes`."""
    with builders.seed_torch(rng):
        trainer, network = build_chain_trainer(learner_class, chain)
    path_observations, optimal_count = make_observations(chain, chain.states[1:]), 0
    for rollout_count, _ in enumerate(builders.iterate_rollouts(trainer, math.ceil(episodes / NUM_ENVS)), 1):
        is_optimal = (predict_outputs(network, path_observations)[0].argmax(1) == chain.RIGHT).all()
        optimal_count = optimal_count + NUM_ENVS if is_optimal else 0
        if optimal_count >= REQUIRED_OPTIMAL_EPISODES:
            return (rollout_count + 1) * NUM_ENVS - optimal_count
    return math.inf


def run_experiment(rng: Generator, runs: int, episodes: int, length: int | None) -> StudyResult:
    """Measure sample complexity over `runs` runs of at most `episodes`. `length=None` sweeps `LENGTHS`."""
    lengths = [length] if length else LENGTHS
    require_memory(400 * lengths[-1] ** 2 + 30 * runs, runs=runs, length=length)
    episode_counts = [
        [count_episodes_to_solve(learner_class, Chain(size), episodes, rng) for learner_class in METHODS.values()]
        for size, _ in track_progress(list(product(lengths, range(runs))))
    ]
    notes = (
        f"A chain is solved from the first of {REQUIRED_OPTIMAL_EPISODES} consecutive episodes in which the "
        f"unperturbed greedy policy is optimal. It is evaluated after each rollout of {NUM_ENVS} parallel episodes."
    )
    counts_by_length = np.reshape(episode_counts, (len(lengths), runs, -1))
    return build_sample_complexity_result("the chain", "length", lengths, [*METHODS], counts_by_length, episodes, notes)
