"""The mean score of a uniformly random policy, as a baseline for trained policies."""

import argparse
from statistics import fmean
from types import SimpleNamespace

import numpy as np

from repro.emulators.backends import make_emulator
from repro.envs.env import Env
from repro.envs.protocol import Protocol, load_protocol
from repro.evaluation.episodes import DEFAULT_EPISODE_COUNT, run_episodes
from repro.evaluation.statistics import compute_mean_interval
from repro.runs.episode_statistics import EpisodeStatistics


def main(game: str, protocol: Protocol, episode_count: int) -> None:
    """Print the mean score on `game` under `protocol`, and its 95% confidence interval."""
    generator = np.random.default_rng(0)
    with make_emulator(game, DEFAULT_EPISODE_COUNT, None) as emulator:
        policy = SimpleNamespace(
            act=lambda *_, **__: generator.integers(emulator.num_actions, size=DEFAULT_EPISODE_COUNT)
        )
        env = Env(emulator, protocol)
        episodes = run_episodes(policy, env, episode_count, 0, EpisodeStatistics(game, DEFAULT_EPISODE_COUNT))
    scores = [episode.score for episode in episodes]
    low, high = compute_mean_interval(scores)
    print(f"{fmean(scores):.1f} (95% interval {low:.1f} to {high:.1f})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("game")
    parser.add_argument("protocol")
    parser.add_argument("--skip", type=int, help="frames per action; default: the protocol's")
    parser.add_argument("--episodes", type=int, default=DEFAULT_EPISODE_COUNT)
    args = parser.parse_args()
    if args.episodes < 2:
        parser.error(f"--episodes {args.episodes}: an interval needs at least 2 episodes.")
    overrides = {} if args.skip is None else {"skip": args.skip}
    main(args.game, load_protocol(args.protocol, **overrides), args.episodes)
