"""Two studies with recipe=maze: the noisy-TV problem for each bonus, and the frames to solve the plain maze.

Usage: python scripts/studies/mazes.py tv FIGURE.png [BONUS ...]
       python scripts/studies/mazes.py solve [BONUS ...]
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from figure_file import require_new_png
from matplotlib.figure import Figure

from repro.config import load_train_settings
from repro.emulators import maze
from repro.runs import builders
from repro.runs.episode_statistics import EpisodeStatistics

MAZES = {"maze": "no TV", "maze_noise": "action-independent TV", "maze_tv": "agent-controlled TV"}
TV_BONUSES, TV_SEEDS, TV_FRAMES, BIN_COUNT = ("icm", "icm_pixels"), (1, 2), 327_680, 10
COUNT_BONUSES = ("coex", "pixelcnn", "cts", "simhash", "lifelong_visits", "episodic_visits", "none")
SOLVED_SCORE, MAX_FRAMES = 0.9, 2_000_000


def iterate_training_metrics(overrides: str, max_frames: int) -> Iterator[tuple[int, float, float]]:
    """After each rollout, yield the frame count, the 100-episode mean score and the first room's step fraction."""
    settings = load_train_settings(f"paper=none recipe=maze threads=1 {overrides}".split())
    trainer = builders.build_trainer(settings, builders.make_accelerator(settings), "auto", [], ExitStack())
    if trainer.bonus is not None:
        for _ in range(settings.warmup_steps // settings.learner.rollout_steps):
            trainer.warm_up(settings.warmup_games)
        trainer.reset_envs()
    statistics, rollout_frames = EpisodeStatistics(settings.env, settings.num_envs), trainer.frames_per_iteration
    for frames in range(0, max_frames, rollout_frames):
        steps, actions = trainer.run_iteration(frames).trajectories
        statistics.update(steps, actions)
        yield (
            frames + rollout_frames,
            statistics.get_metrics()["score_mean"] or 0,
            (steps.ram[..., maze.ROOM] == 0).numpy().mean(),
        )


def run_tv_study(figure_path: str, *bonuses: str) -> None:
    """Plot the fraction of steps in the first room, for each of `bonuses` and `MAZES`, to `figure_path`."""
    require_new_png(figure_path)
    figure, frames = Figure((9, 2.8), layout="constrained"), np.linspace(0, TV_FRAMES / 1000, BIN_COUNT + 1)[1:]
    panels = figure.subplots(1, len(MAZES), sharey=True)
    for axes, (game, title) in zip(panels, MAZES.items(), strict=True):
        for bonus in bonuses or TV_BONUSES:
            runs = (
                iterate_training_metrics(f"env={game} bonus={bonus} seed={seed} protocol.max_frames=800", TV_FRAMES)
                for seed in TV_SEEDS
            )
            fractions = (
                np.array([[fraction for *_, fraction in run] for run in runs])
                .reshape(len(TV_SEEDS), BIN_COUNT, -1)
                .mean(2)
            )
            axes.plot(frames, fractions.mean(0), label=bonus)
            axes.fill_between(frames, fractions.min(0), fractions.max(0), alpha=0.2)
            late_fractions = fractions[:, BIN_COUNT // 2 :].mean(1).round(2)
            print(f"{game:12}{bonus:12}first-room fraction in the second half: {late_fractions}", flush=True)
        axes.set(title=title, xlabel="thousand frames", ylim=(0, 1.02))
    panels[0].set_ylabel("fraction of steps in the first room")
    panels[0].legend()
    with Path(figure_path).open("xb") as file:
        figure.savefig(file, format="png")


def run_solve_study(*bonuses: str) -> None:
    """Print the frame count at which each of `bonuses` first exceeds `SOLVED_SCORE`, up to `MAX_FRAMES`."""
    for bonus in bonuses or COUNT_BONUSES:
        for frames, score, _ in iterate_training_metrics(f"env=maze bonus={bonus}", MAX_FRAMES):  # noqa: B007
            if score > SOLVED_SCORE:
                break
        print(f"{bonus:17}score {score:.2f} at {frames:,} frames", flush=True)


if __name__ == "__main__":
    study = {"tv": run_tv_study, "solve": run_solve_study}.get(next(iter(sys.argv[1:]), ""))
    study(*sys.argv[2:]) if study else sys.exit(__doc__)
