"""Compare CoEX's attention (on new episodes) and clusters (on a demonstration) with Montezuma's Revenge's RAM.

Usage: python scripts/studies/coex_checks.py RUN FIGURE.png
"""

import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from demonstration_replay import replay_demonstration
from figure_file import require_new_png
from PIL import Image

import repro
from repro.bonuses.base import Transitions
from repro.emulators.backends import make_emulator
from repro.envs.env import Env
from repro.envs.ram_maps import require_ram_map
from repro.evaluation.episodes import run_episodes
from repro.papers.coex.clusters import OnlineClusters, compute_adjusted_rand_index, compute_contingency_matrix
from repro.runs.episode_statistics import EpisodeStatistics
from repro.runs.rendering import render_episode, replay_as_transitions

GAME, EPISODE_COUNT, FIGURE_IMAGE_COUNT, FIRST_DARK_ROOM = "montezuma", 16, 6, 15


def main(run_directory: str, figure_path: str) -> None:
    """Print the metrics of the CoEX run in `run_directory`, and save its attention maps to `figure_path`."""
    require_new_png(figure_path)
    torch.set_num_threads(1)
    agent = repro.load(run_directory)
    coex, protocol = agent.load_bonus(), agent.settings.protocol

    def describe_attention_distance(chunks: Iterable[Transitions]) -> str:
        total_distance = step_count = 0
        for chunk in chunks:
            metrics = coex.compute_diagnostics(chunk, coex.compute_abstract_states(chunk))
            total_distance += len(chunk.actions) * float(metrics["coex/attention_distance_cells"])
            step_count += len(chunk.actions)
        return f"{total_distance / step_count:.2f} cells from the player, over {step_count:,} steps"

    with make_emulator(GAME, EPISODE_COUNT, protocol.image_spec, threads=1) as emulator:
        episodes = run_episodes(
            agent, Env(emulator, protocol), EPISODE_COUNT, seed=1, statistics=EpisodeStatistics(GAME, EPISODE_COUNT)
        )
    distance = describe_attention_distance(
        chunk for episode in episodes for chunk in replay_as_transitions(episode, GAME, protocol, agent.device)
    )
    print(f"Attention after {agent.frames:,} frames, on {EPISODE_COUNT} new episodes: {distance}")
    stride = len(episodes[0].actions) // FIGURE_IMAGE_COUNT + 1
    image = Image.fromarray(np.hstack(list(render_episode(episodes[0], GAME, protocol, "auto", coex, stride))))
    with Path(figure_path).open("xb") as file:
        image.save(file, "png")

    chunks = list(replay_demonstration(GAME, protocol, agent.device))
    print(f"On the released demonstration: {describe_attention_distance(chunks)}")
    projections = torch.cat([coex.project_images(coex.newest(chunk.after)) for chunk in chunks])
    position = require_ram_map(GAME, "This").locate_player(torch.cat([chunk.ram[1:, 0] for chunk in chunks]).numpy())
    for level in np.unique(position.level):
        rooms = torch.from_numpy(position.room[position.level == level])
        clusters = OnlineClusters(projections.shape[1], agent.settings.bonus.scene_threshold).assign(
            projections[position.level == level]
        )
        ari, lit_rooms_ari = (
            compute_adjusted_rand_index(compute_contingency_matrix(rooms[rows], clusters[rows]))
            for rows in (..., rooms < FIRST_DARK_ROOM)
        )
        print(f"Level {level + 1}: {len(rooms.unique())} rooms, ARI {ari:.2f}; in lit rooms {lit_rooms_ari:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
