"""Protocol configs and their validation."""

import pytest

from repro.config import load_train_settings
from repro.envs.protocol import load_protocol
from repro.errors import SettingError


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("standard", (0.25, 4, 0, 108_000, (4, 84, 84))),
        ("deterministic", (0.0, 4, 0, 400_000, (4, 84, 84))),
        ("rnd", (0.25, 4, 0, 18_000, (4, 84, 84))),
        ("robustify", (0.25, 4, 30, 400_000, (12, 80, 105))),
    ],
)
def test_protocols_are_pinned(name, expected):
    protocol = load_protocol(name)
    actual = (protocol.sticky, protocol.skip, protocol.max_noops, protocol.max_frames, protocol.observation_shape)
    assert actual == expected


@pytest.mark.parametrize("overrides", [{"sticky": 1.5}, {"skip": 0}, {"stickey": 0.1}, {"min_noops": 3}])
def test_invalid_protocol_error_names_the_setting(overrides):
    with pytest.raises(SettingError, match=next(iter(overrides))):
        load_protocol("standard", **overrides)


@pytest.mark.parametrize("overrides", ["env=doom", "env=maze", "recipe=small", "paper=robustify recipe=fast"])
def test_named_protocol_is_overridden_only_by_the_command_line(overrides):
    args = [*overrides.split(), "protocol=standard"]
    assert load_train_settings(args).protocol == load_protocol("standard")
    assert load_train_settings(["protocol.max_frames=99", *args]).protocol == load_protocol("standard", max_frames=99)


def test_game_sets_the_time_limit_when_no_protocol_is_named():
    assert load_train_settings(["env=doom"]).protocol.max_frames == 2100


def test_maze_rejects_cropped_rows():
    with pytest.raises(SettingError, match="cropped_rows"):
        load_train_settings(["env=maze", "protocol.cropped_rows=[4,4]"])
