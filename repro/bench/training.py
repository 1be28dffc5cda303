"""Throughput of RND by phase, against stable-baselines3's PPO with the same rollouts and epochs and no bonus."""

from contextlib import ExitStack
from dataclasses import replace
from time import perf_counter
from typing import Any

import torch

from repro.config import load_train_settings
from repro.emulators.games import get_rom_id
from repro.learners.phase_timer import PHASES
from repro.learners.settings import OnPolicySettings
from repro.runs import builders
from repro.runs.settings import TrainSettings


def benchmark_training(game: str, num_envs: int, device: str, threads: int, seconds: float) -> list[dict[str, Any]]:
    """Return rows for RND on the default backend, on ALE and (on a CPU) with dense networks, and for the baseline."""
    overrides = [f"env={game}", f"num_envs={num_envs}", f"device={device}", f"threads={threads}"]
    settings = load_train_settings(["paper=rnd", *overrides])
    measurements = (measure_phases(settings, backend, seconds) for backend in ("auto", "ale"))
    rows: list[dict[str, Any]] = [{"trainer": f"RND on {label}", **row} for label, row in measurements]
    if builders.make_accelerator(settings).device.type == "cpu":
        label, row = measure_phases(replace(settings, deduplicate=False), "auto", seconds)
        rows.append({"trainer": f"RND on {label}, dense", **row})
    baseline_rate = _measure_sb3_ppo(settings, threads)
    rows.append({"trainer": "stable-baselines3 PPO", "frames_per_second": baseline_rate})
    return [row | {"peer_ratio": row["frames_per_second"] / baseline_rate} for row in rows]


def measure_phases(settings: TrainSettings, backend: str, seconds: float) -> tuple[str, dict[str, float]]:
    """Train on `backend` for `seconds`. Return a "backend, device" label, the throughput and each phase's time."""
    with ExitStack() as resources:
        accelerator = builders.make_accelerator(settings)
        trainer = builders.build_trainer(settings, accelerator, backend, [], resources)
        trainer.warm_up()
        for _ in range(4 if accelerator.compile or accelerator.cuda_graphs else 1):
            trainer.run_iteration(0)
        start_time, iterations = perf_counter(), [trainer.run_iteration(0)]
        while perf_counter() - start_time < seconds:
            iterations.append(trainer.run_iteration(0))
    frames = sum(iteration.frames for iteration in iterations)
    phase_seconds = {phase: sum(iteration.seconds[phase] for iteration in iterations) for phase in PHASES}
    total_seconds = sum(phase_seconds.values())
    return f"{trainer.emulator.backend}, {accelerator.device}", {
        "frames_per_second": frames / total_seconds,
        "learner_alone": frames / (total_seconds - phase_seconds["emulation"]),
        **{f"{phase}_percent": 100 * elapsed / total_seconds for phase, elapsed in phase_seconds.items()},
    }


def _measure_sb3_ppo(settings: TrainSettings, threads: int) -> float:
    import ale_py
    import gymnasium
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    gymnasium.register_envs(ale_py)
    torch.set_num_threads(threads)
    name = get_rom_id(settings.env).title().replace("_", "")
    env = VecFrameStack(make_atari_env(f"{name}NoFrameskip-v4", settings.num_envs, seed=0), settings.protocol.stack)
    learner = settings.learner
    assert isinstance(learner, OnPolicySettings)
    steps = learner.rollout_steps * settings.num_envs
    model = PPO(
        "CnnPolicy",
        env,
        n_steps=learner.rollout_steps,
        batch_size=steps // learner.minibatches,
        n_epochs=learner.epochs,
        device=settings.device,
    )
    # A GPU needs one warm-up rollout. A CPU does not, so there this only resets the environments.
    model.learn(steps if model.device.type == "cuda" else 0)
    start_time = perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    rate = steps * settings.protocol.skip / (perf_counter() - start_time)
    env.close()
    return rate
