"""Text for fractions and published results, shared by the console summaries, the report and the scoreboard."""

from repro.emulators.games import DOOM, GYMNASIUM, MARIO, get_family
from repro.results import published
from repro.runs.display import format_count, format_score

MISSING = "-"
"""The content of a table cell that has no value."""


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage, with two decimals below 10%."""
    return "under 0.01%" if fraction < 1e-4 else f"{fraction:.2%}" if fraction < 0.1 else f"{fraction:,.0%}"


def format_quantity(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1."""
    return f"{count} {noun}{'s' * (count != 1)}"


def get_room_label(game: str) -> str | None:
    """Return the label of the `rooms` metric in `game`, or None if it has no such metric."""
    return {MARIO: "Levels", DOOM: None, GYMNASIUM: None}.get(get_family(game), "Rooms")


def format_published_score(result: published.Result) -> str:
    """Format the final score of `result`, marking one that was read from a plot."""
    return "about " * result.get("approximate", False) + format_score(result["score"])


def describe_result(result: published.Result) -> str:
    """Describe `result` in one line: its score, frames, method, environment count and statistic."""
    if "statement" in result:
        return str(result["statement"])
    details = f"{result['method']}, {format_quantity(result['num_envs'], 'environment')}"
    details += f"; {result['statistic']}" * (result["statistic"] != published.FINAL_MEAN)
    return f"{format_published_score(result)} at {format_count(result['frames'])} frames ({details})"


def list_caveats(result: published.Result) -> list[str]:
    """Return one sentence for each limitation of a comparison with `result`."""
    caveats = [result["caveat"]] if "caveat" in result else []
    if overrides := published.get_evaluation_overrides(result):
        caveats.append(f"The paper's evaluation protocol differs from training: repro eval {' '.join(overrides)}")
    if "other_learner" in result:
        caveats.append(f"The result is for another learner: learner={result['other_learner']}.")
    if "departure" in result:
        caveats.append(f"Our settings may differ from the paper's: {result['departure']}.")
    if "second_hand" in result:
        caveats.append(f"The result is second-hand, from {result['second_hand']}.")
    return caveats
