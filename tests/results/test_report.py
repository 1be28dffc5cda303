"""`repro report`: discovery, pooling, statistics and output files."""

import csv
import html
import json
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image
from results.synthetic_runs import resolve_settings, write_synthetic_run
from support import TINY_RUN_OVERRIDES, read_summary

from repro.errors import SettingError
from repro.results import markdown
from repro.results.records import load_record
from repro.results.report import tables, write
from repro.results.report.curves import build_plot
from repro.results.report.discovery import collect_records
from repro.results.report.exports import encode_results_csv, escape_latex
from repro.results.report.options import ReportOptions
from repro.results.report.panels import group_into_panels
from repro.runs.directory import RunDirectory

DEFAULTS = ReportOptions()


def load_panels(**settings):
    options = ReportOptions(**settings)
    return group_into_panels(collect_records([Path("runs")], False, options.metric)[0], options)[0]


def count_runs_by_label(**settings):
    return [(experiment.label, len(experiment.runs)) for experiment in load_panels(**settings)[0].experiments]


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def test_seeds_are_compared_at_the_shortest_run_by_the_papers_statistic():
    curves = [[900, 50, 10], [0, 20, 20, 7000], [0, 30, 30], [0, 0, 100]]
    for seed, scores in enumerate(curves):
        write_synthetic_run(f"runs/{seed}", "paper=pixelcnn", scores, seed)
    [[row]] = tables.build_section(load_panels()[0], DEFAULTS).tables
    assert (row["Seeds"], row["Frames"], row["Of the paper's"], row["Time"]) == ("4", "3M", "2.00%", "3.0 min")
    assert (row["Final mean"], row["Interquartile mean"]) == ("40", "25")
    assert row["Maximum over training"] == "50"  # 900 averages too few episodes, and 7000 is past 3M frames
    assert row["Paper"] == "2,514 at 150M (maximum over training, learner=dqn, second-hand)"


def test_only_seeds_are_pooled_and_only_equal_protocols_share_axes():
    defaults = resolve_settings("paper=curiosity env=pong")
    write_synthetic_run("runs/a0", "paper=curiosity env=pong", [1])
    write_synthetic_run("runs/a1", "paper=curiosity env=pong", [3], seed=1, threads=1)
    write_synthetic_run("runs/b", "paper=curiosity env=pong", [5], seed=2, num_envs=64)
    write_synthetic_run("runs/c", "paper=curiosity env=pong bonus=vae", [7], seed=3)
    write_synthetic_run(
        "runs/d", "paper=curiosity env=pong", [9], seed=4, protocol=replace(defaults.protocol, sticky=0.25)
    )
    shutil.copytree("runs/a0", "runs/copy")
    actual = {
        panel.title: {
            row["Run"]: (row["Seeds"], row["Final mean"]) for row in tables.build_section(panel, DEFAULTS).tables[0]
        }
        for panel in load_panels()
    }
    assert actual == {
        "Pong (curiosity protocol, sticky 0.0)": {
            "Random features, num envs 32": ("2", "2"),
            "Random features, num envs 64": ("1", "5"),
            "VAE": ("1", "7"),
        },
        "Pong (curiosity protocol, sticky 0.25)": {"Random features": ("1", "9")},
    }


def test_cross_game_interquartile_mean_uses_human_normalized_scores():
    for game, scores in {"freeway": [0, 14.8], "enduro": [860.5, 8605]}.items():
        for seed, score in enumerate(scores):
            write_synthetic_run(f"runs/{game}{seed}", "paper=none", [score], seed, env=game)
    [[row]] = tables.build_cross_game_section(load_panels(), DEFAULTS).tables
    assert (row["Runs"], row["Interquartile mean"], row["95% interval"]) == ("4", "75.0%", "50.0% to 525.0%")
    [result] = tables.build_cross_game_section(load_panels(), ReportOptions(normalize=False)).results
    assert result.iqm.value == pytest.approx((14.8 + 860.5) / 2)
    write(["runs"], "out", released=False)
    aggregate = read_csv("out/table.csv")[-1]
    assert (aggregate["kind"], aggregate["game"], float(aggregate["iqm"])) == ("across games", "Enduro, Freeway", 0.75)
    assert Path("out/aggregate.pdf").read_bytes().startswith(b"%PDF")
    shutil.rmtree("runs/enduro1")
    assert tables.build_cross_game_section(load_panels(), DEFAULTS) is None  # for three runs it would equal the mean


def test_custom_bonus_is_labeled_by_file_name_and_pooled_by_code():
    Path("lab").mkdir()
    for seed, (file, code) in enumerate({"a.py": "x = 1", "lab/a.py": "x = 1", "b.py": "x = 2"}.items()):
        Path(file).write_text(code)
        write_synthetic_run(f"runs/{seed}", f"paper=none bonus={file}", [1], seed)
    assert count_runs_by_label() == [("a", 2), ("b", 1)]


def test_environment_file_is_identified_by_name_and_code():
    overrides = "paper=none env=task.py protocol.height=7 protocol.width=7 protocol.stack=1"
    for seed, (env, code_hash) in enumerate([("task.py", "a"), ("lab/task.py", "a"), ("task.py", "b"), ("x.py", "c")]):
        write_synthetic_run(f"runs/{seed}", overrides, [0.25], seed, env=env, env_code_sha256=code_hash * 64)
    panels = load_panels()
    run_counts = [(panel.title, len(experiment.runs)) for panel in panels for experiment in panel.experiments]
    assert run_counts == [("task.py, code aaaaaaaa", 2), ("task.py, code bbbbbbbb", 1), ("x.py", 1)]
    assert panels[0].subtitle.startswith("gymnasium protocol, height 7, width 7, base config")
    [result] = tables.build_cross_game_section(panels, ReportOptions(normalize=False)).results
    assert (result.count, result.iqm.value) == (4, 0.25)


def test_group_by_pools_runs_with_different_settings_and_labels_replace_names():
    for bonus in ("rnd", "none"):
        overrides = "paper=rnd" if bonus == "rnd" else "paper=none"
        for num_envs in (32, 64):
            write_synthetic_run(
                f"runs/{bonus}/{num_envs}",
                overrides,
                [1],
                num_envs=num_envs,
                protocol=resolve_settings("paper=rnd").protocol,
            )
    assert count_runs_by_label(group_by="bonus") == [("No bonus", 2), ("RND", 2)]
    assert count_runs_by_label(group_by=["num_envs"]) == [("num envs 32", 2), ("num envs 64", 2)]
    section = tables.build_section(load_panels(group_by="bonus")[0], DEFAULTS)
    assert section.notes == [f"{label} pools runs that differ in num_envs." for label in ("No bonus", "RND")]
    labels = {"runs/rnd/": "Ours", "No bonus": "PPO", "montezuma": "MR", "score_mean": "Return"}
    assert count_runs_by_label(group_by="directory", labels={"runs/r*": "Ours"})[0] == ("Ours", 2)
    [panel] = load_panels(group_by="bonus", labels=labels)
    assert (panel.title, panel.metric_title, [each.label for each in panel.experiments]) == (
        "MR",
        "Return",
        ["Ours", "PPO"],
    )
    with pytest.raises(SettingError, match=r"label\.absent matches no directory"):
        load_panels(labels={"absent": "x"})
    with pytest.raises(SettingError, match="Unknown group_by setting 'bonsu'"):
        load_panels(group_by="bonsu")


def test_curves_follow_metric_smoothing_and_statistic():
    for seed, scale in enumerate((0, 1, 3, 100)):
        run = write_synthetic_run(f"runs/{seed}", "paper=none", [1], seed)
        (run / "progress.csv").write_text(
            f"frames,score_mean,loss/x\n1,0,{2 * scale}\n2,0,\n3,0,{4 * scale}\n4,0,{8 * scale}\n"
        )
    write_synthetic_run("runs/old", "paper=none", [1], seed=9)
    [panel] = load_panels(metric="loss/x")
    [raw] = build_plot(panel, "loss/x", "", DEFAULTS).curves
    assert (raw.frames.tolist(), raw.center.tolist()) == ([1, 3, 4], [52, 104, 208])
    [smoothed] = build_plot(panel, "loss/x", "", ReportOptions(smoothing=2, statistic="iqm")).curves
    assert smoothed.center.tolist() == [4, 4, 8, 12]
    assert collect_records([Path("runs")], False, "loss/x")[1] == {"runs/old": "has no value of loss/x"}
    with pytest.raises(SettingError, match=r"Unknown metric 'loss/y'\. Did you mean loss/x"):
        load_panels(metric="loss/y")


def test_greedy_evaluation_has_its_own_table_without_the_papers_score():
    run = write_synthetic_run("runs/a", "paper=pixelcnn", [1])
    for greedy in (False, True):
        document = {"env": "montezuma", "trained_frames": 1, "scores": [1], "greedy": greedy}
        (run / f"evaluation-{greedy}.json").write_text(json.dumps(document))
    _, [sampled], [greedy] = tables.build_section(load_panels()[0], DEFAULTS).tables
    assert {"Evaluation of", "Paper"} <= sampled.keys()
    assert greedy.keys() & {"Evaluation of", "Greedy evaluation of", "Paper"} == {"Greedy evaluation of"}


def test_text_is_no_formula_in_csv_and_no_command_in_latex():
    results = [
        tables.Result("", "", "", label, "", 1, 1, tables.Estimate(-1.0), None) for label in ("=1", " @a", "-b", "c=")
    ]
    rows = list(csv.DictReader(encode_results_csv(results).decode().splitlines()))
    assert [(row["label"], row["mean"]) for row in rows] == [(label, "-1.0") for label in ("'=1", "'@a", "'-b", "c=")]
    assert (
        escape_latex("[\\input{a_b}] 5% --\n$x^2$")
        == r"{[}\textbackslash{}input\{a\_b\}] 5\% -{}- \$x\textasciicircum{}2\$"
    )


def test_symlinked_runs_are_found_once():
    write_synthetic_run("runs/here", "paper=none", [1])
    Path("runs/scratch").symlink_to(write_synthetic_run("elsewhere/run", "paper=none", [1], seed=1).parent.resolve())
    Path("runs/loop").symlink_to(Path("runs").resolve())
    records, skipped = collect_records([Path("runs")], released=False)
    assert ([record.name for record in records], skipped) == (["runs/here", "runs/scratch/run"], {})


def test_names_are_escaped_and_skipped_directories_are_listed(run_cli):
    name, label = "<b>&|[x](y)*$^{=é", "_${a}$ <b>, \x07β"
    write_synthetic_run(f"runs/{name}", "paper=none", [1, 2], init=f"{name}$")
    with (write_synthetic_run("runs/live", "paper=none", [1, 2]) / "progress.csv").open("a") as file:
        file.write("3000000,180,150,77,7")
    (write_synthetic_run(f"runs/{name}2", "paper=none", [1]) / "config.yaml").write_text("{")
    write_synthetic_run("runs/empty", "paper=none", [])
    Path("runs/study").mkdir()
    Path("runs/study/summary.json").write_text("{}")
    output = run_cli(["report", f"runs/{name}", "runs", "absent", "released=false", f"label.runs/live={label}"])
    for fragment in (f"{name}2 cannot be read", "no rows yet", "study is not a training", "absent is not a directory"):
        assert fragment in output
    page, table = Path("runs/report/report.html").read_text("utf-8"), Path("runs/report/table.md").read_text("utf-8")
    assert "<b>" not in page
    assert f"init {html.escape(name)}" in page
    assert r"| No bonus, init \<b\>\&\|\[x\](y)\*\$^{=é\$ | 1 | 2M |" in table
    assert r"| \_\${a}\$ \<b\>, ?β | 1 | 2M |" in table
    svg_text = set(ElementTree.parse("runs/report/curves.svg").getroot().itertext())
    assert {"_${a}$ <b>, ?β", f"No bonus, init {name}$", "Montezuma's Revenge"} <= svg_text
    assert r"\_\$\{a\}\$ \textless{}b\textgreater{}, ?β & 1 & 2M & 2 \\" in Path("runs/report/table.tex").read_text(
        "utf-8"
    )
    assert read_csv("runs/report/curves.csv")[-1]["value"] == "2.0"
    assert markdown.escape_text("_a_b_\n`c`") == r"\_a_b\_ \`c\`"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("summary.json", '{"frames": "many"}'),
        ("summary.json", '{"frames": 1, "score_mean_max": [1]}'),
        ("summary.json", "[" * 100_000),
        ("progress.csv", "frames,score_mean\n1,1e308\n2,-inf\n"),
        ("progress.csv", "frames,score_mean\n0,1\n"),
        ("progress.csv", "frames,renamed_score\n1,1\n"),
        ("evaluation.json", '{"env": "tetris3", "trained_frames": 1, "scores": [1]}'),
        ("evaluation.json", '{"env": "montezuma", "trained_frames": 1e999, "scores": [1]}'),
        ("evaluation.json", '{"env": "montezuma", "trained_frames": 1, "scores": []}'),
    ],
    ids=lambda value: value[:40],
)
def test_unreadable_run_is_skipped(name, content):
    write_synthetic_run("runs/good", "paper=pixelcnn", [1, 2])
    (write_synthetic_run("runs/bad", "paper=pixelcnn", [1, 2], seed=1) / name).write_text(content)
    records, skipped = collect_records([Path("runs")], released=False)
    assert ([record.name for record in records], list(skipped)) == (["runs/good"], ["runs/bad"])


def test_unreadable_images_are_skipped():
    run = write_synthetic_run("run", "paper=none", [1])
    (run / "map.png").mkdir()
    (run / "events.out.tfevents.1").symlink_to("absent")
    assert RunDirectory(run).read_images() == {}


def test_evaluation_on_a_compiled_emulator_is_skipped():
    Path("eval").mkdir()
    Path("eval/summary.json").write_text(json.dumps({"score_interval": None, "backend": "vcs"}))
    assert collect_records([Path("eval")], released=False) == (
        [],
        {"eval": "was not evaluated on a reference emulator"},
    )


def test_report_requires_a_run_and_overwrites_only_its_own_files(run_cli_expecting_error):
    assert "no run to report" in run_cli_expecting_error("report released=false")
    Path("table.md").write_text("user content")
    assert "table.md was not written by this command" in run_cli_expecting_error("report out=.")


def test_report_shows_the_map_clip_and_evaluation_of_a_moved_run(run_cli):
    run_cli("train paper=none", TINY_RUN_OVERRIDES, "frames=384 out=runs/a")
    run_cli("eval episodes=2 threads=1")
    write_synthetic_run("runs/unscored", "paper=none", [None])
    Path("runs").rename("moved")
    images = RunDirectory(Path("moved/a")).read_images()
    assert {name: image[:3] for name, image in images.items()} == {"map": b"\x89PN", "clip": b"GIF"}
    assert " - at 1M frames" in write(["moved"], "out", released=False)
    page = Path("out/report.html").read_text("utf-8")
    assert all(fragment in page for fragment in ("image/gif", "image/png", "image/svg+xml", "Evaluation of"))
    assert Image.open("out/curves.png").width > 800
    assert load_record(Path("moved/a")).get_values_at("score_mean", 384) == read_summary("moved/a")["score_mean"]


def test_label_names_our_recipe_even_if_every_run_has_it():
    write_synthetic_run("runs/a", "paper=robustify recipe=fast", [1])
    assert count_runs_by_label() == [("Go-Explore policy, our fast recipe", 1)]
