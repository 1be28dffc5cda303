"""Compare PixelCNN's intrinsic reward when a rollout's images are in time-major and in environment-major order.

All environments follow a random policy in the first room of Montezuma's Revenge, until one of them is replaced by the
released demonstration. Usage: python scripts/studies/pixelcnn_order.py
"""

import copy
from contextlib import ExitStack
from itertools import islice

import numpy as np
import torch
from demonstration_replay import replay_demonstration

from repro.config import load_train_settings
from repro.envs.ram_maps import require_ram_map
from repro.learners.phase_timer import PhaseTimer
from repro.papers.pixelcnn.bonus import compute_reward_from_gain
from repro.runs import builders

GAME, NUM_ENVS, ROLLOUT_COUNT, SCORED_ROLLOUT_COUNT, DEMONSTRATION_ENV_INDEX = "montezuma", 32, 10, 4, 16
CELL_PIXELS, MAX_RARE_VISITS, MIN_COMMON_VISITS = 8, 20, 500


def main() -> None:
    """Print the mean reward in new rooms and in rare cells, each relative to familiar states, for both orders."""
    settings = load_train_settings(f"paper=pixelcnn env={GAME} num_envs={NUM_ENVS} threads=1 device=cpu".split())
    rollouts = []
    with ExitStack() as resources:
        trainer = builders.build_trainer(settings, builders.make_accelerator(settings), "auto", [], resources)
        bonus = trainer.bonus
        for _ in range(ROLLOUT_COUNT):
            trainer.collector.collect(trainer.generator, PhaseTimer(), random_env_count=NUM_ENVS)
            transitions = trainer.rollout.transitions
            images = bonus.newest(transitions.after).unflatten(0, transitions.actions.shape)
            rollouts.append((images.clone(), transitions.ram[1:].clone()))
    images, ram = (torch.cat(tensors) for tensors in zip(*rollouts, strict=True))

    chunks = list(islice(replay_demonstration(GAME, settings.protocol, images.device), 2))
    scored_count = SCORED_ROLLOUT_COUNT * settings.learner.rollout_steps
    images[-scored_count:, DEMONSTRATION_ENV_INDEX] = torch.cat([bonus.newest(chunk.after) for chunk in chunks])
    ram[-scored_count:, DEMONSTRATION_ENV_INDEX] = torch.cat([chunk.ram[1:, 0] for chunk in chunks])

    position = require_ram_map(GAME, "This").locate_player(ram.numpy())
    cells = np.stack([position.room, position.x // CELL_PIXELS, position.y // CELL_PIXELS], -1).reshape(-1, 3)
    _, cell_indices, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    visits = counts[cell_indices].reshape(position.room.shape)[-scored_count:]
    is_first_room = position.room[-scored_count:] == position.room[0, 0]
    initial_state = copy.deepcopy(bonus.state_dict())
    for name, axes in (("time-major", (0, 1)), ("environment-major", (1, 0))):
        bonus.load_state_dict(initial_state)
        batches = (rollout.movedim(axes, (0, 1)) for rollout in images.chunk(ROLLOUT_COUNT))
        gains = [bonus.update_and_compute_gains(batch.flatten(0, 1)).view(batch.shape[:2]) for batch in batches]
        scored_gains = torch.cat([gain.permute(axes) for gain in gains])[-scored_count:]
        rewards = compute_reward_from_gain(scored_gains, bonus.updates, settings.bonus.gain_scale).numpy()
        room_ratio = rewards[~is_first_room].mean() / rewards[is_first_room].mean()
        rare, common = (
            rewards[is_first_room & mask].mean() for mask in (visits < MAX_RARE_VISITS, visits > MIN_COMMON_VISITS)
        )
        print(f"{name}: new rooms / first room {room_ratio:.1f}; rare / common cells {rare / common:.2f}")


if __name__ == "__main__":
    main()
