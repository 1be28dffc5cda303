"""The scoreboard and its reproduction criterion."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from results.synthetic_runs import resolve_settings, write_synthetic_run
from support import ROOT

from repro import paths
from repro.results import scoreboard
from repro.results.records import load_record
from repro.results.reproduction import get_reproduction_status


def test_generated_tables_are_up_to_date():
    for file, text in scoreboard.render_pages(ROOT).items():
        assert file.read_text("utf-8") == text, "Run python scripts/scoreboard.py"
    assert sum(file.stat().st_size for file in paths.RELEASED.rglob("*")) < 30e6


@pytest.mark.parametrize(
    ("overrides", "score", "paper_score", "status"),
    [
        ("paper=rnd", "400 (standard protocol)", "8,152 (GRU)", "not reproduced: our recipe"),
        ("paper=rnd env=venture", "400 (standard protocol)", "1,878 (CNN)", "not reproduced: our recipe"),
        ("paper=pixelcnn bonus=none", "400 (standard protocol)", "-", "no published result"),
    ],
)
def test_row_shows_the_labelled_result_for_the_runs_bonus(overrides, score, paper_score, status):
    record = replace(
        load_record(paths.RELEASED / "coex-montezuma"), settings=resolve_settings(f"{overrides} recipe=small")
    )
    row = scoreboard.build_row(record)
    assert (row["Our score"], row["Paper at its end"], row["Status"]) == (score, paper_score, status)


def test_grid_release_is_in_the_comparison_and_not_on_the_scoreboard():
    comparison, papers = scoreboard.format_comparison(), scoreboard.format_scoreboard()
    assert "| Montezuma | PPO | [coex](../checkpoints/grid-coex-ppo-montezuma) | 10M |" in comparison
    assert "grid-coex" not in papers
    assert "checkpoints/coex-montezuma" in papers
    assert "checkpoints/coex-montezuma" not in comparison


def test_comparison_figure_is_written_only_for_a_glob_that_matches_a_release(monkeypatch):
    monkeypatch.setattr(paths, "RELEASED", Path("checkpoints").resolve())
    shutil.copytree(ROOT / "checkpoints/grid-coex-ppo-montezuma", paths.RELEASED / "grid-coex-ppo-montezuma")
    Path("docs").mkdir()
    for page in ("README.md", "docs/small.md", "docs/reproduce.md"):
        shutil.copy(ROOT / page, page)
    scoreboard.write_pages(Path())
    assert [file.name for file in Path("docs").glob("*.png")] == ["grid-ppo.png"]
    assert Path("docs/grid-ppo.png").read_bytes().startswith(b"\x89PNG")


def test_row_names_an_evaluation_protocol_that_differs_from_the_training_protocol():
    row = scoreboard.build_row(load_record(paths.RELEASED / "robustify-first-room"))
    assert "backward algorithm" in row["Paper"]
    assert row["Our score"].endswith(" (rnd protocol)")


@pytest.mark.parametrize(
    ("overrides", "million_frames", "scores", "expected_status"),
    [
        ("paper=curiosity env=pong", 25, [-7], "reproduced"),
        ("paper=curiosity env=pong", 25, [-8], "not reproduced"),
        ("paper=curiosity env=pong", 400, [-5, -21], "reproduced"),
        ("paper=curiosity env=pong", 1, [-20], "too few frames"),
        ("paper=icm env=doom", 10, [0.45], "reproduced (82%)"),
        ("paper=icm env=doom", 10, [0.33], "not reproduced (60%)"),
        ("paper=icm env=doom_very_sparse", 24, [0], "too few frames"),
        ("paper=pixelcnn", 75, [0, 9000], "not reproduced: other learner"),
        ("paper=pixelcnn learner=dqn bonus=cts", 50, [0, 4000, 0], "reproduced"),
    ],
)
def test_reproduction_requires_the_papers_settings_and_score_at_equal_frames(
    overrides, million_frames, scores, expected_status
):
    record = load_record(write_synthetic_run("run", overrides, scores, frames_per_row=million_frames * 10**6))
    assert get_reproduction_status(record) == expected_status


def test_icm_mario_status_uses_the_evaluation_without_action_repeat():
    run = write_synthetic_run("run", "paper=icm env=mario", [2000], frames_per_row=18_000_240)
    evaluation = {"env": "mario", "trained_frames": 18_000_240, "scores": [2000]}
    (run / "evaluation.json").write_text(json.dumps(evaluation))
    settings = load_record(run).settings
    assert get_reproduction_status(load_record(run)) == "not comparable: other evaluation protocol"
    evaluation |= {"scores": [500, 566.5], "protocol_settings": asdict(settings.protocol) | {"skip": 2}}
    (run / "evaluation-skip2.json").write_text(json.dumps(evaluation))
    assert get_reproduction_status(load_record(run)) == "not reproduced (75%)"


def test_row_of_several_seeds_compares_their_mean_and_lists_each():
    records = [
        replace(
            load_record(write_synthetic_run(f"run{seed}", "paper=icm env=doom", [score], seed, 16_000_000)),
            summary={"frames": 16_000_000, "score_mean": score},
        )
        for seed, score in enumerate([0.95, 0.45])
    ]
    row = scoreboard.build_row(*records)
    assert (row["Our score"], row["Status"]) == ("0.7 (training)", "not reproduced (70%)")
    assert row["Seeds"] == "2 ([0.95](checkpoints/run0); [0.45](checkpoints/run1))"
