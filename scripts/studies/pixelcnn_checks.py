"""Measure PixelCNN's prediction gain along a Montezuma's Revenge demonstration, and compare batched and exact gains.

Usage: python scripts/studies/pixelcnn_checks.py FIGURE.png
"""

import sys
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from demonstration_replay import replay_demonstration
from figure_file import require_new_png
from matplotlib.figure import Figure
from scipy.stats import spearmanr

from repro.config import load_train_settings
from repro.envs.ram_maps import require_ram_map
from repro.learners.phase_timer import PhaseTimer
from repro.runs import builders

GAME, NUM_ENVS, ROLLOUT_STEPS, CHUNK_COUNT, PASS_COUNT, ENTRY_STEPS = "montezuma", 32, 320, 3, 4, 3


def main(figure_path: str) -> None:
    """Print the comparison, and plot the prediction gain of the first and last pass to `figure_path`."""
    require_new_png(figure_path)
    overrides = f"paper=pixelcnn env={GAME} num_envs={NUM_ENVS} learner.rollout_steps={ROLLOUT_STEPS} threads=1".split()
    with ExitStack() as resources:
        exact, batched = (
            builders.build_trainer(settings, builders.make_accelerator(settings), "auto", [], resources)
            for settings in (load_train_settings([*overrides, f"bonus.batch={batch}"]) for batch in (1, NUM_ENVS))
        )
        exact.collector.collect(exact.generator, PhaseTimer(), random_env_count=NUM_ENVS)
    bonus = exact.bonus
    images = bonus.newest(exact.rollout.transitions.after)
    batched_gains, exact_gains = (
        trainer.bonus.update_and_compute_gains(images)[len(images) // 2 :].cpu() for trainer in (batched, exact)
    )
    print(f"Batches of {NUM_ENVS} against batches of 1, on the second half of {len(images):,} random-policy images:")
    correlation, gain_ratio = spearmanr(batched_gains, exact_gains)[0], batched_gains.mean() / exact_gains.mean()
    print(f"  rank correlation {correlation:.2f}, ratio of mean gains {gain_ratio:.2f}")

    chunks = list(islice(replay_demonstration(GAME, exact.rollout.protocol, images.device), CHUNK_COUNT))
    rooms = require_ram_map(GAME, "This").locate_player(torch.cat([chunk.ram[1:, 0] for chunk in chunks]).numpy()).room
    entries = np.sort(np.unique(rooms, return_index=True)[1])[1:]
    near_entry = (entries[:, None] + np.arange(ENTRY_STEPS)).flatten()
    figure = Figure((9, 2.8), layout="constrained")
    axes = figure.subplots()
    for pass_number in range(1, PASS_COUNT + 1):
        gains = torch.cat([bonus.update_and_compute_gains(bonus.newest(chunk.after)) for chunk in chunks]).cpu().numpy()
        peaks = gains[near_entry].reshape(len(entries), -1).max(1)
        print(f"Pass {pass_number}: median gain {np.median(gains):.1f} nats; at new rooms {peaks.round(0)}")
        if pass_number in (1, PASS_COUNT):
            axes.plot(gains.clip(0), linewidth=0.8, label=f"pass {pass_number}")
    for entry in entries:
        axes.axvline(entry, color="grey", linestyle=":", linewidth=0.8)
    axes.set(xlabel="demonstration step (dotted lines: new rooms)", ylabel="prediction gain (nats)")
    axes.legend()
    with Path(figure_path).open("xb") as file:
        figure.savefig(file, format="png")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
