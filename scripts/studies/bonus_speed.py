"""The CPU time of each bonus per rollout of recipe=small on Montezuma's Revenge: scoring, then training.

Usage: python scripts/studies/bonus_speed.py [BONUS ...]
"""

import sys
from contextlib import ExitStack
from copy import deepcopy
from statistics import median
from time import process_time

import torch

from repro.bonuses.base import Transitions
from repro.config import load_train_settings
from repro.envs.spaces import Spaces
from repro.learners.phase_timer import PhaseTimer
from repro.runs import builders

BONUSES, ROLLOUT_COUNT = ("rnd", "noveld", "e3b", "ride", "ngu", "snd"), 4
OVERRIDES = ("paper=none", "recipe=small", "threads=1", "device=cpu", "precision=float32")


def collect_rollouts() -> tuple[list[Transitions], list[torch.Tensor]]:
    """Return consecutive rollouts of a random policy, and the learner's minibatches."""
    settings, rollouts = load_train_settings([*OVERRIDES, "bonus=noveld"]), []
    with ExitStack() as resources:
        trainer = builders.build_trainer(settings, builders.make_accelerator(settings), "auto", [], resources)
        for _ in range(ROLLOUT_COUNT):
            trainer.collector.collect(trainer.generator, PhaseTimer(), settings.num_envs)
            rollouts.append(deepcopy(trainer.rollout.transitions))
    return rollouts, trainer.learner.sample_minibatches(trainer.generator)


def measure_bonus(name: str, rollouts: list[Transitions], minibatches: list[torch.Tensor]) -> None:
    """Print the median seconds over `rollouts`, excluding the first."""
    settings = load_train_settings([*OVERRIDES, f"bonus={name}"])
    spaces = Spaces.from_protocol(settings.protocol, 18, settings.env)
    bonus, seconds = builders.make_bonus(settings, spaces, builders.make_accelerator(settings)), []
    assert bonus is not None
    bonus.warm_up(rollouts[0])
    for transitions in rollouts:
        start_time = process_time()
        bonus.rewards(transitions, bonus.novelty(transitions))
        scored_time = process_time()
        bonus.learn(transitions, minibatches, torch.Generator())
        seconds.append((scored_time - start_time, process_time() - scored_time))
    scoring, training = map(median, zip(*seconds[1:], strict=True))
    print(f"{name:10} scoring {scoring:.3f} s   training {training:.3f} s", flush=True)


if __name__ == "__main__":
    data = collect_rollouts()
    for bonus_name in sys.argv[1:] or BONUSES:
        measure_bonus(bonus_name, *data)
