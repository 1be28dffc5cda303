import json
from pathlib import Path

import pytest
from support import MAZE_SOLUTION, make_maze_demonstration

from repro import paths
from repro.demonstrations import demonstration
from repro.errors import ReproError, SettingError

ACTION_STRINGS = list(map(str, MAZE_SOLUTION))


@pytest.mark.parametrize(
    "text",
    [
        " ".join(ACTION_STRINGS),
        json.dumps(MAZE_SOLUTION),
        "\ufeff" + "\r\n".join(ACTION_STRINGS) + "\r\n\r\n",
        "# my route\n" + ";\t".join(ACTION_STRINGS) + ",  # done",
        "Action\n" + "\n".join(f'"{action}.0"' for action in ACTION_STRINGS),
        json.dumps(MAZE_SOLUTION, indent=1).replace(",\n", ",", 20),
        ",action\n" + "".join(f"{row},{action}\n" for row, action in enumerate(ACTION_STRINGS)),
        "".join(f"{action:.18e}\n" for action in MAZE_SOLUTION),
    ],
)
def test_demo_command_imports_each_text_format(text, run_cli):
    Path("mine.txt").write_text(text, "utf-8")
    assert "score 1 on maze" in run_cli("demo actions=mine.txt env=maze")
    assert demonstration.find_demonstrations("runs/demo-mine", "maze") == [make_maze_demonstration()]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"1\nup", "line 2: 'up'"),
        (b"1\n#N/A", "'#N/A'"),
        (b"1,0\n3,0", "several columns"),
        (b"step;action\n0;1\n1;", "line 3"),
        (b"1 -2", "'-2'"),
        (b"1 2 5", "number 3 is 5"),
        (b"", "not 0"),
        ("1".encode("utf-16"), "UTF-8"),
    ],
)
def test_invalid_action_list_is_rejected_by_cause(content, cause, run_cli_expecting_error):
    Path("mine.txt").write_bytes(content)
    assert cause in run_cli_expecting_error("demo actions=mine.txt env=maze")


def test_import_stops_at_game_over_and_overwrites_no_other_demonstration(run_cli, run_cli_expecting_error):
    Path("long.txt").write_text(" ".join([*ACTION_STRINGS, "0", "0"]))
    Path("short.txt").write_text("1 2")
    assert "last 2" in run_cli("demo actions=long.txt env=maze out=demo")
    assert "holds another demonstration" in run_cli_expecting_error("demo actions=short.txt env=maze out=demo")


def test_recording_rejects_an_unexpected_score():
    with pytest.raises(ReproError, match="scores 1 on the reference emulator; expected 2"):
        demonstration.record_demonstration("maze", MAZE_SOLUTION, 4, expected_score=2)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"env": "pong"}, "of pong, not of env=maze"),
        ({"rom_sha256": "0"}, "another ROM"),
        ({"score": 5}, "corrupt"),
        ({"actions": "abc"}, "corrupt"),
        ({"protocol": "standard"}, "Its protocol is 'standard'"),
        ({"actions": [0] * 62_501, "rewards": [0] * 62_501, "score": 0, "skip": 64}, "the limit is 4,000,000"),
        ({"format": 2}, "later release"),
    ],
)
def test_incompatible_demonstration_is_rejected(changes, cause):
    Path("demo.json").write_text(json.dumps(json.loads(make_maze_demonstration().to_json()) | changes))
    with pytest.raises(ReproError, match=cause):
        demonstration.find_demonstrations("demo.json", "maze")


def test_demonstrations_are_found_by_list_or_directory():
    for name, noops in (("all/a", []), ("all/b c", [0]), ("all/same as a", [])):
        Path(name).mkdir(parents=True)
        Path(name, "demonstration.json").write_text(
            demonstration.record_demonstration("maze", noops + MAZE_SOLUTION, 4).to_json()
        )
    assert [
        len(demonstration.find_demonstrations(names, "maze")) for names in ("all", "all/a, all/b c", "[all/a]")
    ] == [2, 2, 1]
    with pytest.raises(SettingError, match="No demonstration is released for maze"):
        demonstration.find_demonstrations(None, "maze")


@pytest.mark.slow
@pytest.mark.parametrize(
    "file", sorted(paths.RELEASED.glob("**/demonstration.json")), ids=lambda file: file.parts[len(paths.RELEASED.parts)]
)
def test_released_demonstrations_replay_on_ale(file):
    stored = demonstration.load_demonstration(file)
    assert demonstration.record_demonstration(stored.env, stored.actions, stored.skip) == stored
