"""`repro eval`: evaluate a checkpoint and write its summary, config and video."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import numpy as np
import torch
from annotated_types import Interval

from repro import paths
from repro.config import hash_source_code
from repro.config.naming import format_env_label
from repro.documents import read_json
from repro.emulators.backends import REFERENCE_BACKENDS, Backend, count_usable_cores, make_emulator
from repro.emulators.games import get_family, is_atari, is_env_file
from repro.envs.env import Env
from repro.envs.protocol import Protocol, apply_protocol_rules, load_protocol
from repro.errors import SettingError
from repro.evaluation.agent import Agent
from repro.evaluation.episodes import DEFAULT_EPISODE_COUNT, TruncatedScores, run_episodes
from repro.evaluation.statistics import compute_mean_interval
from repro.runs.checkpoint import Checkpoint, list_checkpoints
from repro.runs.directory import CONFIG, SUMMARY, RunDirectory, encode_config, encode_summary, find_default_checkpoint
from repro.runs.display import format_count, log_info
from repro.runs.episode_statistics import EpisodeStatistics
from repro.runs.outputs import OutputDirectory
from repro.runs.settings import TrainSettings
from repro.validation import PositiveInt, Seed, Skip, ThreadCount

VIDEO_NAME = "best.mp4"
Comparator = Callable[[TrainSettings, str, Protocol, float], dict[str, Any]]
"""Maps the training settings and the evaluation's game, protocol and mean score to additional summary fields."""


@dataclass(frozen=True)
class EvalSettings:
    """The settings of `repro eval`, which its config file documents."""

    checkpoint: str | None
    episodes: Annotated[int, Interval(ge=1, le=100_000)]
    env: str | None
    protocol: str | None
    skip: Skip | None
    greedy: bool
    video: bool
    seed: Seed
    out: str | None
    num_envs: PositiveInt
    backend: Backend
    device: str
    threads: ThreadCount | None


def evaluate_checkpoint(
    settings: EvalSettings, compare: Comparator, reuse_from: Sequence[Path] | None = None
) -> dict[str, Any]:
    """Evaluate `settings.checkpoint`, write the output files and return the summary, with the fields from `compare`.

    If `reuse_from` is given, a finished evaluation with equal weights and settings in the output directory or in one
    of those directories is returned instead.
    """
    source = settings.checkpoint or find_default_checkpoint()
    torch.set_num_threads(max(1, (settings.threads or count_usable_cores()) // 4))  # the emulator gets the rest
    agent = Agent(source, settings.device, settings.seed, settings.greedy)
    game, protocol = agent.select_env(settings.env), agent.settings.protocol
    if get_family(game) != get_family(agent.settings.env):
        raise SettingError(f"env={game} is not a level or task of the training game, {agent.settings.env}.")
    protocol = apply_protocol_rules(settings.protocol, protocol) if settings.protocol else protocol
    protocol = replace(protocol, skip=settings.skip or protocol.skip)
    protocol.check_compatibility(game)
    code_hash = hash_source_code("env", Path(game)) if is_env_file(game) else None
    directory = RunDirectory(
        Path(settings.out) if settings.out else _get_default_output_directory(agent.checkpoint, settings, code_hash)
    )
    config = asdict(settings) | {"checkpoint": source, "protocol": asdict(protocol)}
    config["policy_checksum"] = agent.checkpoint.checksums["policy"]
    if not settings.greedy:
        del config["greedy"]  # so that it equals the config of an evaluation that was stored without this setting
    if reuse_from is not None and (stored_summary := _find_stored_summary(config, [directory.path, *reuse_from])):
        return stored_summary
    if list_checkpoints(directory.checkpoints):
        raise SettingError(f"out={directory.path} holds a run, which would be overwritten. Use {directory.path}/eval.")
    if not settings.out and directory.path.is_symlink():
        raise SettingError(f"{directory.path} is a symlink, which may lead outside the run. Give out=.")
    outputs = OutputDirectory(directory.path, "eval")
    outputs.require_writable(CONFIG, SUMMARY, *[VIDEO_NAME] * settings.video)
    num_envs = min(settings.episodes, settings.num_envs)
    conditions = f"under the {protocol.name} protocol" + ", with greedy actions" * settings.greedy
    log_info(f"Evaluating {source} ({format_count(agent.frames)} frames) on {game}, {conditions}.")
    if game == agent.settings.env and code_hash != agent.settings.env_code_sha256:
        log_info(
            f"The code of env={game} has changed since training. The run directory's used-env.py has the original."
        )
    with (
        directory.acquire_lock(),
        make_emulator(game, num_envs, protocol.image_spec, settings.backend, settings.threads) as emulator,
    ):
        if emulator.num_actions != agent.checkpoint.metadata["num_actions"]:
            raise SettingError(f"env={game} has a different action space from the training env={agent.settings.env}.")
        start_time, statistics = perf_counter(), EpisodeStatistics(game, num_envs, settings.episodes)
        env, standard_frames = Env(emulator, protocol, agent.device), load_protocol("standard").max_frames
        truncated = TruncatedScores(num_envs, math.ceil(standard_frames / protocol.skip))
        episodes = run_episodes(agent, env, settings.episodes, settings.seed, statistics, truncated)
        seconds = perf_counter() - start_time
        scores = [episode.score for episode in episodes]
        mean_score = float(np.mean(scores))
        frames = sum(len(episode.actions) for episode in episodes) * protocol.skip
        summary = {
            "checkpoint": str(agent.checkpoint.path),
            "out": str(directory.path),
            "env": game,
            **({"env_code_sha256": code_hash} if code_hash else {}),
            "trained_env": agent.settings.env,
            "protocol": protocol.name,
            "skip": protocol.skip,
            "greedy": settings.greedy,
            "backend": emulator.backend,
            "trained_frames": agent.frames,
            "frames": frames,
            "seconds": seconds,
            "frames_per_second": frames / seconds,
            **statistics.get_metrics(),
            "score_mean": mean_score,
            "score_interval": compute_mean_interval(scores),
            **compare(agent.settings, game, protocol, mean_score),
            "scores": scores,
        }
        if statistics.ram_map:
            summary["room_counts"] = list(statistics.recent_room_counts)
        if is_atari(game) and protocol.max_frames > standard_frames:
            summary["at_standard_limit"] = {
                "max_frames": standard_frames,
                "score_mean": float(np.mean(truncated.scores)),
                "score_interval": compute_mean_interval(truncated.scores),
                "scores": truncated.scores,
            }
        if settings.greedy:  # the papers' evaluations sample their actions
            summary |= {"published": None, "unpublished_settings": ["greedy"]}
        outputs.remove(VIDEO_NAME)  # a stale video would be attributed to this evaluation
        outputs.remove(CONFIG)  # so that a crash cannot pair a stale config with the new summary
        outputs.write(SUMMARY, encode_summary(summary))
        outputs.write(CONFIG, encode_config(config))
        if settings.video:
            from repro.evaluation.video import record_policy_video

            assert statistics.best is not None
            outputs.write(VIDEO_NAME, record_policy_video(statistics.best, agent, game, protocol, settings.backend))
    return summary | {"video": str(directory.path / VIDEO_NAME) if settings.video else None}


def _find_stored_summary(config: dict[str, Any], directories: Sequence[Path]) -> dict[str, Any] | None:
    """Return the summary of the first finished evaluation in `directories` that has `config`."""
    expected = {key: value for key, value in json.loads(json.dumps(config)).items() if key not in ("out", "threads")}
    expected.setdefault("greedy", None)  # the key must be absent
    for directory in directories:
        if OutputDirectory(directory, "eval").holds_result(expected, SUMMARY, *[VIDEO_NAME] * config["video"]):
            log_info(f"Reusing the finished evaluation in {directory}.")
            video_path = str(directory / VIDEO_NAME) if config["video"] else None
            return read_json(directory / SUMMARY) | {"out": str(directory), "video": video_path}
    return None


def _get_default_output_directory(checkpoint: Checkpoint, settings: EvalSettings, code_hash: str | None) -> Path:
    """Return a directory whose name includes each non-default setting that affects the result."""
    suffixes = [
        settings.env and format_env_label(settings.env, code_hash),
        settings.protocol,
        settings.skip and f"skip{settings.skip}",
        settings.greedy and "greedy",
        settings.episodes != DEFAULT_EPISODE_COUNT and f"{settings.episodes}games",
        settings.seed and f"seed{settings.seed}",
        settings.backend not in REFERENCE_BACKENDS and settings.backend,
    ]
    name = "-".join(["eval", *(str(suffix) for suffix in suffixes if suffix)])
    if checkpoint.path not in (siblings := list_checkpoints(checkpoint.path.parent)):
        return paths.RUNS / f"{name}-{checkpoint.path.name}"
    run_directory = checkpoint.path.parent.parent
    return run_directory / (name if checkpoint.path == siblings[-1] else f"{name}-{checkpoint.path.name}")
