"""The criterion by which a run reproduces a published result."""

import re
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from repro.results import published
from repro.results.formatting import format_percent
from repro.results.records import Evaluation, RunRecord
from repro.runs.settings import ExploreSettings, TrainSettings

REPRODUCTION_THRESHOLD = 0.8
"""The fraction of the published score that counts as a reproduction."""
_NO_RESULT = "no published result"


def get_reproduction_status(*records: RunRecord) -> str:
    """Return whether a run has the paper's settings and reaches the threshold of its statistic at equal frames.

    Several `records` are seeds of the same settings and frames, and their mean is compared.
    """
    record = records[0]
    if isinstance(record.settings, ExploreSettings):
        return _get_exploration_status(records, record.settings)
    result, differing_names = published.find_closest_result(record.settings)
    if not result or "bonus.name" in differing_names:
        return _NO_RESULT
    if differing_names:
        uses_project_recipe = re.search(r" recipe=(?!paper\b)", record.summary.get("command", ""))
        return f"not reproduced: {'our recipe' if uses_project_recipe else 'other settings'}"
    if "other_learner" in result:
        return "not reproduced: other learner"
    if "score" not in result:
        return _NO_RESULT
    result |= result.get("scoreboard", {})
    frames = record.frames if record.frames <= result["frames"] * published.EQUAL_FRAMES_RATIO else result["frames"]
    if result["statistic"] == published.EVALUATION_MEAN:
        evaluations = [item for run in records if (item := find_comparable_evaluation(run, record.settings))]
        if len(evaluations) < len(records):
            return "not comparable: other evaluation protocol"
        if frames < record.frames:
            return "not comparable: more frames"
        score = fmean(fmean(evaluation.scores) for evaluation in evaluations)
    elif result["statistic"] == published.TRAINING_MAXIMUM:
        score = fmean(run.compute_max_mean_score(frames) for run in records)
    else:
        score = fmean(float(run.get_values_at("score_mean", frames)) for run in records)
    paper_score = published.interpolate_score(result, frames)
    # Matching a curve that is still at zero is no evidence, but reaching the final score early is.
    is_early = paper_score is None or paper_score == 0 < result["score"]
    status = _compare_scores(score, result["score"] if paper_score is None or is_early else paper_score, is_early)
    return f"{status}, but {result['departure']}" if "departure" in result and status.startswith("repro") else status


def find_comparable_evaluation(record: RunRecord, settings: TrainSettings) -> Evaluation | None:
    """Return the evaluation in `record` that follows the paper's evaluation protocol, if there is one."""
    for evaluation in record.evaluations:
        result = published.compare_with_paper(settings, evaluation.game, evaluation.protocol)["published"]
        if result and "scored_with" not in result:
            return evaluation
    return None


def _get_exploration_status(records: Sequence[RunRecord], settings: ExploreSettings) -> str:
    frames = records[0].frames
    if not (result := published.find_exploration_result(settings)):
        return _NO_RESULT
    if frames > settings.paper_frames * published.EQUAL_FRAMES_RATIO:
        return "not comparable: more frames"
    is_early = frames * published.EQUAL_FRAMES_RATIO < settings.paper_frames
    return _compare_scores(fmean(run.summary[result["metric"]] or 0 for run in records), result["value"], is_early)


def _compare_scores(score: float, paper_score: float, is_early: bool) -> str:
    """Return the status. `is_early` means that `paper_score` is from more frames, so a shortfall is inconclusive."""
    if score >= paper_score - (1 - REPRODUCTION_THRESHOLD) * abs(paper_score):
        return f"reproduced ({format_percent(score / paper_score)})" if 0 < score < paper_score else "reproduced"
    if is_early or np.isnan(score):
        return "too few frames"
    if paper_score <= 0:
        return "not reproduced"
    # The cap keeps rounding from displaying a failure as equal to the threshold.
    return f"not reproduced ({format_percent(min(max(score, 0) / paper_score, REPRODUCTION_THRESHOLD - 0.01))})"
