"""Lookup of published results, and their display in the console summary."""

from dataclasses import replace

import pytest
from results.synthetic_runs import resolve_settings

from repro.papers.robustify.privileged_features import FEATURE_SPECS
from repro.results import published
from repro.results.console import format_training_report


def test_human_normalized_scores():
    assert published.normalize_score("montezuma", 4753.3) == pytest.approx(1)
    assert published.normalize_score("pitfall", 0) == pytest.approx(229.4 / 6693.1)
    assert published.normalize_score("maze", 1) is None


@pytest.mark.parametrize(
    ("overrides", "score"),
    [
        ("policy=gru num_envs=128", 8152),
        ("policy=gru num_envs=32", 7570),
        ("policy=gru env=pitfall seed=4", -3),
        ("policy=gru bonus=none", 2497),
        ("policy=gru bonus=dynamics", 400),
        ("paper=robustify env=pitfall", 6954),
        ("policy=cnn", None),
        ("policy=gru protocol=standard", None),
        ("policy=gru learner=a2c", None),
        ("policy=gru budget=smoke", None),
        ("paper=robustify recipe=fast", None),
        ("paper=icm env=doom_very_sparse", 0.66),
        ("paper=icm env=mario_1_2 init=icm-mario", 466),
        ("paper=icm env=mario_1_2 protocol.skip=2", None),
        ("paper=curiosity env=pong bonus=vae", -19),
        ("paper=coex learner=a2c bonus=coex_oracle", 6600),
        ("paper=pixelcnn learner=dqn bonus=cts", 3705.5),
    ],
)
def test_result_is_shown_only_for_the_papers_settings(overrides, score):
    assert (published.compare_with_paper(resolve_settings(overrides))["published"] or {}).get("score") == score


def test_icm_mario_result_requires_evaluation_without_action_repeat():
    settings = resolve_settings("paper=icm env=mario")
    protocol = replace(settings.protocol, skip=2)
    assert published.compare_with_paper(settings)["published"]["scored_with"] == {"skip": 2}
    assert "scored_with" not in published.compare_with_paper(settings, "mario", protocol)["published"]
    assert published.compare_with_paper(settings, "mario_1_3", protocol)["published"]["score"] == 319.3
    assert published.compare_with_paper(settings, "mario_2_1", protocol)["unpublished_settings"] == ["env"]
    assert published.compare_with_paper(settings, "mario", replace(protocol, skip=4))["unpublished_settings"] == [
        "protocol.skip"
    ]


def test_unpublished_recipe_is_identified_and_lists_the_games_that_it_supports():
    settings = resolve_settings("paper=robustify recipe=fast")
    assert published.find_unpublished_recipe(settings) == "fast"
    assert published.compare_with_paper(settings) == {"published": None, "unpublished_settings": []}
    assert published.find_unpublished_recipe(resolve_settings("policy=cnn")) is None
    assert set(published.load_published_data()["unpublished_recipes"]["fast"]["games"]) == FEATURE_SPECS.keys()


def test_console_summary_names_the_statistic_learner_and_source():
    metrics = {"frames": 10**6, "seconds": 9, "episodes": 200, "score_mean": 5, "score_best": 100, "score_mean_max": 7}
    missing_metrics = dict.fromkeys(["command_frames_per_second", "warmup_frames", "rooms", "stopped_by_signal"])
    text = format_training_report(resolve_settings("paper=pixelcnn"), metrics | missing_metrics | {"env": "montezuma"})
    for fragment in ("Maximum    7,", "2,514 at 150M", "another learner: learner=dqn", "second-hand"):
        assert fragment in text
