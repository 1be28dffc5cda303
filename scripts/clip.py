"""Record the start of an episode of the released Montezuma policy, as the README's GIF."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

import torch

from repro.emulators.backends import make_emulator
from repro.envs.env import Env
from repro.envs.replay import make_viewing_protocol, replay_episode
from repro.evaluation.agent import Agent
from repro.evaluation.episodes import run_episodes
from repro.files import write_atomically
from repro.runs.episode_statistics import EpisodeStatistics
from repro.runs.images import encode_clip

MAX_FRAMES, STEPS_PER_IMAGE = 6000, 2
OUTPUT_PATH = Path(__file__).parent.parent / "docs" / "montezuma.gif"


def main() -> None:
    """Write the GIF to `OUTPUT_PATH`."""
    torch.set_num_threads(1)
    agent = Agent("robustify-montezuma")
    game, protocol = agent.settings.env, replace(agent.settings.protocol, max_frames=MAX_FRAMES)
    with make_emulator(game, 1, protocol.image_spec, "stock", threads=1) as emulator:
        [episode] = run_episodes(agent, Env(emulator, protocol), 1, seed=0, statistics=EpisodeStatistics(game, 1))
    screens = islice(
        replay_episode(episode, game, make_viewing_protocol(protocol, game), "stock"), 0, None, STEPS_PER_IMAGE
    )
    write_atomically(OUTPUT_PATH, encode_clip(screen.permute(1, 2, 0).numpy() for screen, _ in screens))
    print(f"Written: {OUTPUT_PATH} ({OUTPUT_PATH.stat().st_size / 1000:.0f} KB; score {episode.score:,})")


if __name__ == "__main__":
    main()
