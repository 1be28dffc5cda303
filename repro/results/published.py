"""Lookup of the published results in published.yaml that are comparable with a run's settings."""

from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from repro.config import load_explore_settings, load_train_settings
from repro.emulators.games import get_rom_id
from repro.envs.protocol import Protocol
from repro.runs.settings import ExploreSettings, TrainSettings

Result = dict[str, Any]
"""One game's entry in published.yaml, which documents the fields."""
FINAL_MEAN, TRAINING_MAXIMUM, EVALUATION_MEAN = "final mean", "maximum over training", "evaluation mean"
EQUAL_FRAMES_RATIO = 1.05
"""Frame counts within this ratio are treated as equal: papers round theirs, and a run ends on a whole rollout."""
_IGNORED_SETTINGS = {"num_envs", "seed", "demos"}
"""Settings that may differ from the paper's. Each result is displayed with its own `num_envs`."""


@cache
def load_published_data() -> dict[str, Any]:
    """Return the content of published.yaml, which callers must not modify."""
    return yaml.safe_load(Path(__file__).with_name("published.yaml").read_bytes())


def normalize_score(game: str, score: float) -> float | None:
    """Return the human-normalized `score` (0 is random, 1 is human), or None if `game` has no reference scores."""
    random_score, human_score = load_published_data()["random_and_human"].get(get_rom_id(game), (None, None))
    return None if human_score is None else (score - random_score) / (human_score - random_score)


def compare_with_paper(
    settings: TrainSettings, game: str | None = None, protocol: Protocol | None = None
) -> dict[str, Any]:
    """Return `published`, the paper's result for `settings` or None, and `unpublished_settings`, those that differ.

    `game` and `protocol` describe an evaluation, and default to those of training. The result keeps its `scored_with`
    field unless `protocol` is the paper's evaluation protocol.
    """
    result, differing_names = find_closest_result(settings)
    if result and not differing_names:
        if game and game != settings.env:
            transfer_score = result.get("transfer", {}).get(game)
            differing_names = ["env"] if transfer_score is None else []
            result |= {"score": transfer_score, "method": f"{result['method']}, trained on {settings.env}"}
        actual = asdict(protocol or settings.protocol)
        expected = asdict(settings.protocol) | result.get("scored_with", {})
        if actual == expected:
            result.pop("scored_with", None)
        elif actual != asdict(settings.protocol):
            differing_names += [f"protocol.{name}" for name in actual if actual[name] != expected[name]]
    return {
        "published": None if differing_names else result,
        "unpublished_settings": [] if find_unpublished_recipe(settings) else differing_names,
    }


def find_unpublished_recipe(settings: TrainSettings) -> str | None:
    """Return the name of the recipe in `settings`, if it is this project's method and not a paper's."""
    return next((name for name in load_published_data()["unpublished_recipes"] if getattr(settings, name)), None)


def compare_evaluation(settings: TrainSettings, game: str, protocol: Protocol, mean_score: float) -> dict[str, Any]:
    """Return the fields of an evaluation's summary that come from the literature."""
    return {"human_normalized_score": normalize_score(game, mean_score), **compare_with_paper(settings, game, protocol)}


def find_closest_result(settings: TrainSettings) -> tuple[Result | None, list[str]]:
    """Return the result of this paper and game that differs from `settings` least, and the differing names.

    A result with the same bonus takes priority, because a baseline has few settings and would be close to every run.
    Among exact matches, the one with the same `num_envs` takes priority.
    """
    candidates = []
    for entry in load_published_data()["results"]:
        overrides = entry["recipe"].split()
        if settings.env not in entry["games"] or f"paper={settings.paper.name}" not in overrides:
            continue
        result = {key: value for key, value in entry.items() if key not in ("games", "recipe", "learner")}
        result |= entry["games"][settings.env]
        if "curve" in result:
            result["curve"] = [[round(row[0] * 1e6), row[1], row[2] if row[2:] else None] for row in result["curve"]]
        if "learner" in entry:
            overrides.append(f"learner={settings.learner.name}")
            result |= {} if settings.learner.name == entry["learner"] else {"other_learner": entry["learner"]}
        paper_settings = _load_paper_settings(*overrides, f"env={settings.env}")
        names = [name for name in settings.find_differences(paper_settings) if name not in _IGNORED_SETTINGS]
        rank = "bonus.name" in names, len(names), bool(names) or result["num_envs"] != settings.num_envs
        candidates.append((rank, result, names))
    return min(candidates, key=lambda candidate: candidate[0])[1:] if candidates else (None, [])


@cache
def _load_paper_settings(*overrides: str) -> TrainSettings:
    return load_train_settings([*overrides, "budget=paper", "out=unused"])


def find_exploration_result(settings: ExploreSettings) -> Result | None:
    """Return the result of Go-Explore's exploration phase, if `settings` are exactly the paper's."""
    overrides = [f"env={settings.env}", f"cells={settings.cells}", f"seed={settings.seed}", "budget=paper"]
    if settings.find_differences(load_explore_settings(overrides)):
        return None
    return load_published_data()["explorations"][settings.cells].get(settings.env)


def get_score_curve(result: Result) -> dict[int, float]:
    """Return the scores of `result` by frame count: its curve, and its final score."""
    final_point = {result["frames"]: result["score"]} if "score" in result else {}
    return {frames: score for frames, score, _ in result.get("curve", [])} | final_point


def interpolate_score(result: Result, frames: int) -> float | None:
    """Interpolate the paper's score at `frames`. Return None outside its curve, or if it has no final score."""
    if "score" not in result:
        return None
    points = get_score_curve(result)
    if not min(points) / EQUAL_FRAMES_RATIO <= frames <= max(points) * EQUAL_FRAMES_RATIO:
        return None
    return float(np.interp(frames, list(points), list(points.values())))


def get_evaluation_overrides(result: Result) -> list[str]:
    """Return the overrides with which `repro eval` follows the paper's evaluation protocol."""
    return [f"{name}={value}" for name, value in result.get("scored_with", {}).items()]
