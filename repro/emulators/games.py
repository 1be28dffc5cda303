"""Game names, their families and their ale-py ROM ids, and the syntax of Gymnasium environment names."""

import os
import re
from functools import cache
from pathlib import Path

from ale_py import roms

from repro.errors import ReproError, SettingError, make_unknown_name_error

MAZE, MARIO, DOOM, GYMNASIUM = "maze", "mario", "doom", "gymnasium"
MAZES = (MAZE, "maze_noise", "maze_tv", "maze_switch")
MARIO_LEVELS = (MARIO, *(f"mario_{level // 4 + 1}_{level % 4 + 1}" for level in range(1, 32)))
DOOM_TASKS = tuple(f"doom{start}{noise}" for start in ("", "_sparse", "_very_sparse") for noise in ("", "_noisy"))
_FAMILIES = {name: names[0] for names in (MAZES, MARIO_LEVELS, DOOM_TASKS) for name in names}
_SHORT_NAMES = {"montezuma_revenge": "montezuma"}
_ALIASES = _SHORT_NAMES | {"mario_1_1": MARIO, "doom_dense": DOOM, "doom_dense_noisy": "doom_noisy"}
_TWO_PLAYER_ROMS = {"combat", "joust", "maze_craze", "warlords"}
"""ale-py includes these ROMs, but ALE cannot load them."""
_GYMNASIUM_ID = re.compile(r"\w[\w.]*:([\w-]+/)?[\w.-]+|([\w-]+/)?[\w.-]+-v\d+")
"""`module:id`, or an id with a version. Either may have a namespace."""


def list_game_names() -> list[str]:
    """Return the canonical name of every supported game, sorted."""
    atari_names = (_SHORT_NAMES.get(rom_id, rom_id) for rom_id in set(roms.get_all_rom_ids()) - _TWO_PLAYER_ROMS)
    return sorted([*_FAMILIES, *atari_names])


def list_atari_titles() -> dict[str, str]:
    """Return the canonical name of each Atari game by its title in ids, such as `MontezumaRevenge`."""
    return {get_rom_id(game).title().replace("_", ""): game for game in list_game_names() if is_atari(game)}


def get_canonical_name(name: str) -> str:
    """Return the canonical form of `name`, resolving aliases and hyphens. Raise `SettingError` if it is unknown."""
    if is_gymnasium(name):
        raise SettingError(f"{name} is a Gymnasium environment, which only `repro train` and `repro eval` accept.")
    normalized_name = name.replace("-", "_")
    if (canonical_name := _ALIASES.get(normalized_name, normalized_name)) not in list_game_names():
        error = make_unknown_name_error("game", name, list_game_names(), listed_by="repro list")
        may_be_gymnasium = "/" in name or ("-" in name and not name.islower())
        raise SettingError(f"{error} A Gymnasium id ends with its version, such as -v0.") if may_be_gymnasium else error
    return canonical_name


def resolve_env_name(name: str) -> str:
    """Return the canonical form of a game or a Gymnasium environment `name`. No file is read or imported."""
    if is_env_file(name):
        return str(Path(os.path.expanduser(name)))  # noqa: PTH111, because Path raises for an unknown user
    return name if is_gymnasium(name) else get_canonical_name(name)


def is_gymnasium(name: str) -> bool:
    """Return whether `name` has the form of a Gymnasium id or of a Python file with an environment factory."""
    return is_env_file(name) or bool(_GYMNASIUM_ID.fullmatch(name))


def is_env_file(name: str) -> bool:
    """Return whether the environment `name` is a Python file."""
    return name.endswith(".py")


def selects_code(name: str) -> bool:
    """Return whether creating the environment `name` executes a file or imports a module that the name specifies."""
    return is_env_file(name) or ":" in name


def get_family(game: str) -> str:
    """Return MARIO, DOOM or MAZE for their variants, or GYMNASIUM. A built-in Atari `game` is its own family."""
    return GYMNASIUM if is_gymnasium(game) else _FAMILIES.get(game, game)


def is_atari(game: str) -> bool:
    """Return whether the canonical name `game` is a built-in Atari game."""
    return game not in _FAMILIES and not is_gymnasium(game)


@cache
def read_rom(rom_id: str) -> bytes:
    """Return the contents of the ROM with the ale-py id `rom_id`."""
    path = roms.get_rom_path(rom_id)
    if path is None:
        raise ReproError(f"ale-py has no ROM for '{rom_id}'. Reinstall ale-py.")
    return path.read_bytes()


def get_rom_id(name: str) -> str:
    """Return the ale-py ROM id for the canonical game `name`."""
    return {short_name: rom_id for rom_id, short_name in _SHORT_NAMES.items()}.get(name, name)
