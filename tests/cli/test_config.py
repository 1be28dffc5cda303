"""The merging of config groups, and the semantics of overrides."""

import pytest
from hydra import compose, initialize
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf import OmegaConf

from repro import paths
from repro.config import resolve_config
from repro.config.overrides import apply_overrides
from repro.documents import read_yaml
from repro.emulators.games import list_game_names
from repro.errors import SettingError
from repro.validation import flatten


def test_every_condition_and_default_names_an_existing_option():
    """A misspelt option would silently disable its variant."""
    groups = paths.CONFIG_GROUPS["train"]
    known_options = {group: paths.list_config_names(group) for group in groups} | {"env": list_game_names()}
    known_options["env_type"] = ["atari", "image", "small_image"]
    for path in paths.CONFIGS.rglob("*.yaml"):
        document = read_yaml(path) or {}
        layers = [document, *document.get("variants", ())]
        selections = [layer.get(key, {}) for layer in layers for key in ("when", "defaults")]
        for selection in [*selections, *document.get("requires", ())]:
            for group, names in selection.items():
                assert set([names] if isinstance(names, str) else names) <= set(known_options[group]), path


@pytest.mark.parametrize(
    ("overrides", "key", "expected"),
    [
        ("paper=icm env=mario_1_2", "protocol.name", "icm_mario"),
        ("paper=icm env=mario protocol=standard", "protocol.name", "standard"),
        ("paper=icm env=doom_very_sparse", "paper.frames", 40_000_000),
        ("paper=icm env=mario", "learner.entropy_weight", 0.0005),
        ("paper=icm env=mario learner=ppo recipe=maze", "learner.entropy_weight", 0.01),
        ("bonus=icm env=mario", "bonus.eta", 0.2),
        ("bonus=inverse_loss env=mario", "bonus.eta", 0.01),
        ("recipe=small paper=coex budget=paper", "num_envs", 32),
        ("recipe=small paper=coex budget=paper num_envs=8", "num_envs", 8),
        ("env=maze", "protocol.height", 44),
        ("env=maze protocol=rnd", "protocol.height", 84),
        ("env=maze protocol.height=50 protocol=rnd", "protocol.height", 50),
        ("budget=paper paper.frames=1000", "budget.frames", 1000),
    ],
)
def test_merge_order(overrides, key, expected):
    assert flatten(resolve_config("train", overrides.split()))[key] == expected


@pytest.mark.parametrize(
    "overrides",
    [
        "a.b=2e3 items.0=5 empty={x:1} a={c:[1]} +a.new=1 ++a.c=null +a={d:3}",
        "~a.c ~items=[1,2] +empty.x=1",
        *["a.new=1", "a={new:1}", "+a.b=2", "~a.b=2", "~empty", "a.b=1,2", "items.2=0"],
    ],
)
def test_overrides_match_hydra_compose(overrides):
    values = {"a": {"b": 1, "c": "text"}, "items": [1, 2], "empty": None, "reference": "${a.b}"}
    ConfigStore.instance().store("test_overrides", values)
    try:
        with initialize(version_base="1.3"):
            expected = OmegaConf.to_container(compose("test_overrides", overrides.split()), resolve=True)
    except HydraException:
        with pytest.raises(SettingError):
            apply_overrides(values, overrides.split(), "train")
    else:
        assert apply_overrides(values, overrides.split(), "train") == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("~paper", "a config group takes no prefix"),
        ("+bonus=rnd", "Use bonus=NAME"),
        ("policy.channels.x=4", "Invalid overrides `policy.channels.x=4`"),
        ("--multirun seed=interval(0,1)", "continuous sweep"),
    ],
)
def test_invalid_override_is_rejected(arguments, message, run_cli_expecting_error):
    assert message in run_cli_expecting_error("train", arguments)
