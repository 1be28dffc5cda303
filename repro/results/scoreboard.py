"""The generated parts of the docs: the scoreboard, the bonus comparison with its figures, and the plan."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from repro import paths
from repro.demonstrations.demonstration import FILE_NAME
from repro.errors import ReproError
from repro.files import write_atomically
from repro.results import markdown, published
from repro.results.comparison_figures import FIGURES_BY_GLOB, render_comparison_figures
from repro.results.formatting import MISSING, get_room_label
from repro.results.markdown import Code, Link
from repro.results.plan import load_plan
from repro.results.records import RunRecord, load_record
from repro.results.reproduction import find_comparable_evaluation, get_reproduction_status
from repro.runs.checkpoint import MANIFEST
from repro.runs.display import format_count, format_score
from repro.runs.settings import ExploreSettings, TrainSettings

START_MARKER, END_MARKER = "<!-- scoreboard -->", "<!-- /scoreboard -->"
_COLUMNS = ("Paper", "Game", "Our score", "Paper at equal frames", "Paper at its end", "Frames", "Seeds", "Status")
_DEMONSTRATION_CAPTION = (
    "Exploration finds deterministic trajectories. "
    "The score is the archive's best, and is not comparable with a policy's:"
)


def render_pages(root: Path) -> dict[Path, str]:
    """Return the expected text of each file that has a generated table, in the checkout at `root`."""
    tables = {
        root / "README.md": format_scoreboard(),
        root / "docs" / "small.md": format_comparison(),
        root / "docs" / "reproduce.md": format_plan(),
    }
    return {file: _replace_between_markers(file, table) for file, table in tables.items()}


def write_pages(root: Path) -> None:
    """Regenerate the tables and the comparison figures in the checkout at `root`."""
    for file, text in render_pages(root).items():
        write_atomically(file, text.encode())
    for file_name, image in render_comparison_figures().items():
        write_atomically(root / "docs" / file_name, image)


def format_scoreboard() -> str:
    """Return a Markdown table of the released training runs, and a separate one of the exploration runs."""
    groups, blocks = [records for records in _load_release_groups() if not _is_comparison_run(records[0])], []
    for settings_type, caption in ((TrainSettings, ""), (ExploreSettings, _DEMONSTRATION_CAPTION)):
        if rows := [build_row(*records) for records in groups if isinstance(records[0].settings, settings_type)]:
            blocks += [caption, markdown.format_table(rows)]
    return "\n\n".join(filter(None, blocks))


def build_row(*records: RunRecord) -> dict[str, str]:
    """Return the scoreboard row of `records`, which are the released seeds of one setting."""
    record, titles = records[0], published.load_published_data()["titles"]
    if isinstance(settings := record.settings, TrainSettings):
        title = titles.get(settings.paper.name, settings.paper.name)
        title += ", no bonus" * (settings.bonus is None and settings.demos is None)
        title += ", backward algorithm" * (settings.backward is not None)
        paper_cells, paper_frames = _build_policy_paper_cells(settings, record.frames)
    else:
        title = "Go-Explore"
        paper_cells, paper_frames = _build_exploration_paper_cells(settings)
    link, game = Link(f"[{title}](checkpoints/{record.name})"), _format_game(settings.env)
    score, seeds = _build_score_cells(records, "checkpoints")
    frames = format_count(record.summary["frames"]) + (f" of {format_count(paper_frames)}" if paper_frames else "")
    return dict(
        zip(_COLUMNS, (link, game, score, *paper_cells, frames, seeds, get_reproduction_status(*records)), strict=True)
    )


def format_comparison() -> str:
    """Return a Markdown table of the releases that compare bonuses under one learner."""
    rows = []
    for records in _load_release_groups():
        if _is_comparison_run(record := records[0]) and isinstance(settings := record.settings, TrainSettings):
            score, seeds = _build_score_cells(records, "../checkpoints")
            rows.append(
                {
                    "Game": _format_game(settings.env),
                    "Learner": settings.learner.name.upper(),
                    "Bonus": Link(
                        f"[{settings.bonus.name if settings.bonus else 'none'}](../checkpoints/{record.name})"
                    ),
                    "Frames": format_count(record.summary["frames"]),
                    "Score": score,
                    "Rooms": ", ".join(format_score(run.summary["rooms"]) for run in records),
                    "Seeds": seeds,
                }
            )
    return markdown.format_table(sorted(rows, key=lambda row: (row["Game"], row["Learner"]))) if rows else ""


def format_plan() -> str:
    """Return the reproduction plan as a Markdown table."""
    rows = [
        {
            "Name": Code(entry.name),
            "Hardware": entry.hardware.upper() if entry.hardware else "any",
            "Command": Code(entry.command),
            "Frames": format_count(entry.frames),
            "Seeds": str(len(entry.seeds)),
            "Target": str(entry.target or MISSING),
        }
        for entry in load_plan()
    ]
    return markdown.format_table(rows)


def list_playable_names() -> list[str]:
    """Return the names of the releases that hold a policy or a demonstration, and not only curves."""
    return paths.list_released_names(MANIFEST) + paths.list_released_names(FILE_NAME)


def _load_release_groups() -> list[list[RunRecord]]:
    """Return the releases, with the seeds `NAME` and `NAME-seedN` in one list if their settings and frames agree."""
    groups = defaultdict(list)
    for name in paths.list_released_names("summary.json"):
        record = load_record(paths.RELEASED / name)
        identity = json.dumps(record.settings.get_identity() | {"seed": None}, sort_keys=True)
        groups[record.release_group, record.frames, identity].append(record)
    return list(groups.values())


def _is_comparison_run(record: RunRecord) -> bool:
    return any(record.path.match(glob) for glob in FIGURES_BY_GLOB)


def _format_game(env: str) -> str:
    return env.replace("_", " ").title()


def _build_score_cells(records: Sequence[RunRecord], releases_url: str) -> tuple[str, str]:
    """Return the cell of the mean score of the seeds `records`, and a cell that links to each under `releases_url`."""
    scores, notes = zip(*map(_get_score, records), strict=True)
    score = format_score(None if None in scores else fmean(scores))
    score += f" ({', '.join(dict.fromkeys(notes))})" if any(notes) else ""
    links = [f"[{format_score(value)}]({releases_url}/{run.name})" for value, run in zip(scores, records, strict=True)]
    return score, Link(f"{len(links)} ({'; '.join(links)})") if links[1:] else "1"


def _get_score(record: RunRecord) -> tuple[float | None, str]:
    """Return the score of the release `record`, and a note on it, which may be empty."""
    settings, summary = record.settings, record.summary
    if isinstance(settings, ExploreSettings):
        if level_count := summary["levels_finished"]:
            return summary["score_best"], f"{level_count} levels"
        return summary["score_best"], f"{summary['rooms']} {get_room_label(settings.env)}".lower() * bool(
            summary["rooms"]
        )
    if not record.evaluations:
        return summary["score_mean"], "training"
    if comparable := find_comparable_evaluation(record, settings):
        return fmean(comparable.scores), ""
    name = record.evaluations[0].protocol.name
    return fmean(record.evaluations[0].scores), "" if name == settings.protocol.name else f"{name} protocol"


def _build_policy_paper_cells(settings: TrainSettings, frames: int) -> tuple[list[str], int | None]:
    """Return the cells of the paper's score at `frames` and at its end, and its frame count."""
    result, differing_names = published.find_closest_result(settings)
    if not result or "bonus.name" in differing_names:
        return [MISSING, MISSING], None
    paper_score = published.interpolate_score(result, frames)
    equal_frames_cell = MISSING if paper_score is None else "≈" * ("curve" in result) + format_score(paper_score)
    result |= result.get("scoreboard", {})
    label = result["variant"] + ", maximum" * (result["statistic"] == published.TRAINING_MAXIMUM)
    final_cell = "≈" * result.get("approximate", False) + f"{format_score(result['score'])} ({label})"
    return [equal_frames_cell, final_cell + " †" * ("second_hand" in result)], result["frames"]


def _build_exploration_paper_cells(settings: ExploreSettings) -> tuple[list[str], int | None]:
    """Return the two cells of the paper's result, and its frame count."""
    if not (result := published.find_exploration_result(settings)):
        return [MISSING, MISSING], None
    return [MISSING, f"{result['brief']} ({settings.cells} cells)"], settings.paper_frames


def _replace_between_markers(file: Path, table: str) -> str:
    pattern, replacement = f"(?s){START_MARKER}.*?{END_MARKER}", f"{START_MARKER}\n\n{table}\n\n{END_MARKER}"
    text, match_count = re.subn(pattern, lambda _: replacement, file.read_text("utf-8"))
    if not match_count:
        raise ReproError(f"{file} has no scoreboard markers. Add {START_MARKER} and {END_MARKER}.")
    return text
