"""Display names of games, methods, settings and metrics, for titles, legends and tables."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from repro.emulators.games import MARIO, get_family
from repro.results import published
from repro.results.formatting import get_room_label

_GAME_TITLES = {"montezuma": "Montezuma's Revenge", "ms_pacman": "Ms. Pac-Man", "maze_tv": "Maze TV"}
_BONUS_TITLES = {
    "none": "No bonus",
    "coex": "CoEX",
    "coex_oracle": "CoEX (RAM oracle)",
    "icm_pixels": "ICM (pixels)",
    "pixelcnn": "PixelCNN",
    "simhash": "SimHash",
    "noveld": "NovelD",
    "ride": "RIDE",
}
"""The bonuses whose title is neither an acronym of at most `_MAX_ACRONYM_LENGTH` letters nor their name in words."""
_MAX_ACRONYM_LENGTH = 3
_METRIC_TITLES = {
    "score_mean": "Score",
    "score_best": "Best score",
    "episode_steps_mean": "Episode length (steps)",
    "episode_rooms_mean": "Rooms per episode",
    "loss/entropy_nats": "Policy entropy (nats)",
    "loss/kl_nats": "KL divergence (nats)",
}


def get_game_title(game: str) -> str:
    """Return the title of `game`. A Gymnasium id or a file name is its own title."""
    if get_family(game) == MARIO:
        return f"Super Mario Bros. {'-'.join(game.split('_')[1:])}".strip()
    return _GAME_TITLES.get(game) or (game.replace("_", " ").title() if re.fullmatch(r"[a-z\d_]+", game) else game)


def get_metric_title(column: str, game: str) -> str:
    """Return the axis title of the progress.csv `column` in `game`."""
    if column == "rooms":
        return f"{get_room_label(game) or 'Rooms'} found"
    return _METRIC_TITLES.get(column) or _capitalize(re.sub(r"[/_]", " ", column.removeprefix("optimizer/")))


def get_method_name(fields: Mapping[str, str]) -> str:
    """Return the name of the method with `Experiment.name_fields`, or an empty string if they determine none."""
    if "cells" in fields:
        return "Go-Explore"
    if fields.get("paper") == "robustify" and fields.get("bonus") == "none":
        return _get_paper_title("robustify")
    if (bonus := fields.get("bonus", "")).endswith(".py"):
        return bonus.removesuffix(".py")
    title = bonus.upper() if len(bonus) <= _MAX_ACRONYM_LENGTH else _capitalize(bonus.replace("_", " "))
    return _BONUS_TITLES.get(bonus, title)


def describe_setting(name: str, value: Any) -> str:
    """Return a phrase for the setting `name` with `value`, such as `learning rate 0.001` or `GRU policy`."""
    text = value if isinstance(value, str) else str(value).lower()
    if name == "paper":
        return f"{_get_paper_title(text)} config"
    if name in ("learner", "policy") and len(text) <= _MAX_ACRONYM_LENGTH:
        text = text.upper()
    if name in ("learner", "directory"):
        return text
    if name == "recipe":
        return f"our {text} recipe"
    if name in ("policy", "cells", "budget"):
        return f"{text} {name}"
    words = re.sub(r"^(learner|streams|protocol)\.(?!name)|\b(optimizer|options)\.(?!name)|\.name$", "", name)
    return f"{re.sub(r'[._]', ' ', words)} {text}"


def make_printable(text: str) -> str:
    """Return `text` on one line, without the control characters and surrogates that XML, LaTeX or UTF-8 reject."""
    characters = " ".join(text.split())
    return "".join("?" if unicodedata.category(each) in ("Cc", "Cs", "Cn") else each for each in characters)


def _get_paper_title(paper: str) -> str:
    return str(published.load_published_data()["titles"].get(paper, "base" if paper == "none" else paper))


def _capitalize(text: str) -> str:
    return text[:1].upper() + text[1:]
