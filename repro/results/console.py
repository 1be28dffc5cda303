"""The summaries that `repro train`, `repro explore` and `repro eval` print when they finish."""

import shlex
from collections.abc import Mapping
from typing import Any

from repro.emulators.games import MAZES, is_gymnasium, selects_code
from repro.results import published
from repro.results.formatting import describe_result, format_percent, format_quantity, get_room_label, list_caveats
from repro.runs.display import format_count, format_duration, format_score
from repro.runs.episode_statistics import RECENT_EPISODES
from repro.runs.settings import ExploreSettings, TrainSettings

Summary = Mapping[str, Any]
DEFAULT_SKIP = 4
_MAX_LISTED_SETTINGS = 4


def format_training_report(settings: TrainSettings, summary: Summary) -> str:
    """Format the `summary` of a training run, with the published result for its `settings`."""
    frames, rate = summary["frames"], summary["command_frames_per_second"]
    recipe = published.find_unpublished_recipe(settings)
    recipe_note = f", recipe={recipe} (ours, not the paper's method)" if recipe else ""
    bonus = getattr(settings.bonus, "file", None) or getattr(settings.bonus, "name", "none")
    bonus_note = f", bonus={bonus}" * (bonus not in ("none", settings.paper.name))
    title = f"paper={settings.paper.name}{bonus_note}{recipe_note} on {settings.env}, budget={settings.budget.name}"
    rows = {"Trained": f"{format_count(frames)} frames in {format_duration(summary['seconds'])}"}
    if rate:
        rows["Trained"] += (
            f" ({format_count(rate)} frames/s; {summary['backend']}, {summary['device']}, {summary['precision']})"
        )
    if warmup_frames := summary["warmup_frames"]:
        rows["Warm-up"] = f"{format_count(warmup_frames)} more frames in {format_duration(summary['warmup_seconds'])}"
    rows["Score"] = "no episode has ended yet"
    if episode_count := min(summary["episodes"], RECENT_EPISODES):
        mean, best = format_score(summary["score_mean"]), format_score(summary["score_best"])
        rows["Score"] = f"{mean} over the last {episode_count} training episodes; best {best}"
    comparison = published.compare_with_paper(settings)
    if (comparison["published"] or {}).get("statistic") == published.TRAINING_MAXIMUM:
        rows["Maximum"] = f"none until {RECENT_EPISODES} episodes have ended"
        if (maximum := summary["score_mean_max"]) is not None:
            rows["Maximum"] = f"{format_score(maximum)}, the highest such mean so far: the paper's statistic"
    rows |= _build_room_row(summary)
    if "teacher_score_mean" in summary:
        rows["Teacher"] = (
            f"{format_score(summary['teacher_score_mean'])} in its last episodes from reset, observing RAM"
        )
        if frames <= (start_frames := settings.learner.policy_start_frames):
            rows["Score"] = (
                f"none: the student starts at {format_count(start_frames)} frames. Repeat the command to resume."
            )
    if settings.env not in MAZES and not is_gymnasium(settings.env):
        rows |= _build_paper_rows(comparison, frames) | _build_budget_row(frames, rate, settings.paper.frames)
    eval_overrides = [f"checkpoint={settings.out}", *[f"env={settings.env}"] * selects_code(settings.env)]
    rows["Next"] = f"repro eval {shlex.join(eval_overrides)}   (make eval, make tensorboard)"
    if settings.budget.name == "smoke":
        title += " (a smoke test, not the paper's settings)"
    return _format_rows(title + _format_interruption(summary), rows)


def format_exploration_report(settings: ExploreSettings, summary: Summary) -> str:
    """Format the `summary` of an exploration run, with the published result for its `settings`."""
    frames, rate = summary["frames"], summary["command_frames_per_second"]
    title = f"Go-Explore on {settings.env}, {settings.cells} cells, budget={settings.budget}"
    rows = {"Explored": f"{format_count(frames)} frames in {format_duration(summary['seconds'])}"}
    if rate:
        rows["Explored"] += f" ({format_count(rate)} frames/s on {summary['backend']})"
    rows["Archive"] = f"{summary['cells']:,} cells, {summary['archive_bytes'] / 1e6:,.1f} MB"
    if summary["rooms"] is not None:
        levels = f"; {summary['levels_finished']} of the levels finished" if summary["levels_finished"] else ""
        rows[get_room_label(settings.env) or "Rooms"] = f"{summary['rooms']}{levels}"
    rows["Score"] = f"{format_score(summary['score_best'])} by a deterministic trajectory: not a policy's score"
    rows["Finished"] = f"{format_score(summary['score_finished'])} in the best finished episode, the paper's statistic"
    if settings.env not in MAZES:
        rows["Paper"] = (published.find_exploration_result(settings) or {}).get(
            "statement", "no result for these settings"
        )
        rows |= _build_budget_row(frames, rate, settings.paper_frames)
    if summary["demonstration"]:
        rows["Written"] = ", ".join(filter(None, [summary["demonstration"], summary.get("video")]))
        demos = shlex.quote(f"demos={settings.out}")
        recipes = published.load_published_data()["unpublished_recipes"].items()
        recipe = next((f" recipe={name}" for name, entry in recipes if settings.env in entry["games"]), "")
        rows["Next"] = f"repro train paper=robustify{recipe} env={settings.env} {demos}"
    else:
        rows["Next"] = "to explore further, set frames= or minutes="
    return _format_rows(title + _format_interruption(summary), rows)


def format_evaluation_report(summary: Summary) -> str:
    """Format the `summary` of an evaluation."""
    rows = {"Score": format_score(summary["score_mean"])}
    if interval := summary["score_interval"]:
        low, high = map(format_score, interval)
        rows["Score"] += f" (95% interval {low} to {high}); best {format_score(summary['score_best'])}"
    if truncated := summary.get("at_standard_limit"):
        rows["Truncated"] = f"{format_score(truncated['score_mean'])} within {truncated['max_frames']:,} frames"
    if summary["human_normalized_score"] is not None:
        rows["Human"] = f"{summary['human_normalized_score']:.1%} human-normalized"
    rows |= _build_room_row(summary)
    rows["Trained"] = f"{format_count(summary['trained_frames'])} frames"
    if result := summary["published"]:
        rows["Trained"] += f", {format_percent(summary['trained_frames'] / result['frames'])} of the paper's"
    if summary["env"] not in MAZES and not is_gymnasium(summary["env"]):
        rows |= _build_paper_rows(summary, summary["trained_frames"])
    rows["Written"] = summary["out"] + "/summary.json" + (f", {summary['video']}" if summary["video"] else "")
    episodes = format_quantity(summary["episodes"], "episode")
    title = f"{episodes} of {summary['env']} on {summary['backend']}, {summary['protocol']} protocol"
    title += f", skip={summary['skip']}" * (summary["skip"] != DEFAULT_SKIP)
    title += ", greedy actions (not the standard evaluation)" * summary.get("greedy", False)
    return _format_rows(title, rows)


def _build_budget_row(frames: int, rate: float | None, paper_frames: int) -> dict[str, str]:
    text = f"{format_percent(frames / paper_frames)} of the full {format_count(paper_frames)} frames"
    return {"Budget": f"{text}, which would take {format_duration(paper_frames / rate)} here" if rate else text}


def _format_interruption(summary: Summary) -> str:
    return ": interrupted and saved. The same command resumes it." if summary["stopped_by_signal"] else ""


def _build_room_row(summary: Summary) -> dict[str, str]:
    label = get_room_label(summary["env"])
    return {label: f"{summary['rooms']}, over all episodes"} if label and summary["rooms"] is not None else {}


def _build_paper_rows(comparison: Summary, frames: int) -> dict[str, str]:
    result, differing_names = comparison["published"], comparison["unpublished_settings"]
    if not result and not differing_names:
        return {"Paper": "no result for this game and method"}
    if not result:
        omitted_count = len(differing_names) - _MAX_LISTED_SETTINGS
        names = ", ".join(differing_names[:_MAX_LISTED_SETTINGS]) + f" and {omitted_count} more" * (omitted_count > 0)
        return {"Paper": f"no result for these settings, which differ in {names}"}
    rows = {"Paper": describe_result(result)}
    if caveats := list_caveats(result):
        rows["Note"] = f"\n{'':13}".join(caveats)
    if curve := result.get("curve"):
        # A curve has few points, so the two around `frames` are quoted instead of interpolated.
        index = sum(point[0] <= frames for point in curve)
        rows["Its curve"] = " and ".join(
            f"about {format_score(score)}{f' ({rooms} rooms)' if rooms else ''} at {format_count(point_frames)} frames"
            for point_frames, score, rooms in curve[max(index - 1, 0) : index + 1]
        ) + ", its first point" * (index == 0)
    return rows


def _format_rows(title: str, rows: Mapping[str, str]) -> str:
    return "\n".join([title, *(f"  {label:10} {text}" for label, text in rows.items())])
