"""Translates the game ids and option names of EnvPool and ale-py to a game, a protocol and the adapter's options."""

import re
from dataclasses import dataclass, fields, replace
from typing import Any

from repro.emulators.games import GYMNASIUM, get_canonical_name, is_atari, list_atari_titles, resolve_env_name
from repro.envs.protocol import Protocol, load_protocol
from repro.errors import SettingError
from repro.validation import validate

_DEEPMIND_SETTINGS = {"sticky": 0.0, "min_noops": 1, "max_noops": 30, "fill_stack": True, "use_fire_reset": True}
_ID_SETTINGS: dict[str, dict[str, Any]] = {
    "{}-v5": _DEEPMIND_SETTINGS,  # EnvPool's defaults
    "{}NoFrameskip-v4": _DEEPMIND_SETTINGS,  # under the wrappers of CleanRL and stable-baselines3
    "ALE/{}-v5": {},
}
"""For each format of Atari id, its differences from the `standard` protocol."""
_PROTOCOL_FIELDS = {
    "repeat_action_probability": "sticky",
    "frame_skip": "skip",
    "frameskip": "skip",
    "stack_num": "stack",
    "img_height": "height",
    "img_width": "width",
    "gray_scale": "color",
    "grayscale": "color",
    "noop_max": "max_noops",
    "max_episode_steps": "max_frames",
    "max_num_frames_per_episode": "max_frames",
}
"""The protocol field that each option of EnvPool or ale-py sets."""


@dataclass(frozen=True)
class AdapterOptions:
    """The options of `make_env` that are not part of a protocol. See docs/drop-in.md."""

    episodic_life: bool = False
    """Whether a lost life terminates the episode. The game continues in the next episode."""
    reward_clip: bool = False
    """Whether the reward is the sign of the raw reward."""
    full_action_space: bool = False
    use_fire_reset: bool = False
    """Whether an episode starts with one step each of actions 1 and 2, in games where action 1 is FIRE."""
    legacy_info: bool = False
    """Whether `info` describes ended episodes in the format of Gymnasium 0.29."""


def resolve_options(name: str, protocol: str | None, settings: dict[str, Any]) -> tuple[str, Protocol, AdapterOptions]:
    """Return the canonical game, the protocol and the adapter's options for the arguments of `make_env`.

    `settings` override `protocol`. If that is None, they override the defaults of the game name or Atari id `name`.
    With `protocol=GYMNASIUM`, they override `standard`, and `name` is a Gymnasium environment as in `env=`.
    """
    game, defaults = (resolve_env_name(name), {}) if protocol == GYMNASIUM else _parse_name(name)
    values = ({} if protocol else defaults) | _rename_settings(settings)
    option_values = {field.name: values.pop(field.name) for field in fields(AdapterOptions) if field.name in values}
    options = validate(AdapterOptions, option_values)
    for option in ("full_action_space", "use_fire_reset"):
        if getattr(options, option) and not is_atari(game):
            raise SettingError(f"{option}=True requires an Atari game, not {game}.")
    try:
        resolved = load_protocol("standard" if protocol in (None, GYMNASIUM) else str(protocol), **values)
    except SettingError as error:
        renamed = [f"{key} sets {field}." for key, field in _PROTOCOL_FIELDS.items() if key in settings]
        raise SettingError(" ".join([str(error), *renamed])) from None
    if "max_episode_steps" in settings:
        resolved = replace(resolved, max_frames=resolved.max_frames * resolved.skip)
    resolved.check_compatibility(game)
    return game, resolved, options


def _parse_name(name: str) -> tuple[str, dict[str, Any]]:
    """Return the canonical game and the default settings of `name`."""
    for title, game in list_atari_titles().items():
        for id_format, defaults in _ID_SETTINGS.items():
            if (
                name.lower() == id_format.format(title).lower()
            ):  # EnvPool and ale-py capitalize after digits differently
                return game, defaults
        if re.fullmatch(rf"{title}(Deterministic|NoFrameskip)?-v[04]", name):
            supported_ids = ", ".join(id_format.format(title) for id_format in _ID_SETTINGS)
            raise SettingError(f"The id {name} is not supported. Use one of {supported_ids}.")
    return get_canonical_name(name), {}


def _rename_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return `settings` with each option of EnvPool or ale-py replaced by the protocol fields that it sets."""
    renamed: dict[str, Any] = {"min_noops": 1 if settings["noop_max"] else 0} if "noop_max" in settings else {}
    source_keys: dict[str, str] = {}
    for key, value in settings.items():
        field = _PROTOCOL_FIELDS.get(key, key)
        if source_keys.setdefault(field, key) != key:
            raise SettingError(f"{source_keys[field]} and {key} are the same setting. Pass only one of them.")
        renamed[field] = not value if key in ("gray_scale", "grayscale") else value
    return renamed
