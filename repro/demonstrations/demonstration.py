"""Recording, loading and lookup of demonstrations, which are stored as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import torch
from pydantic import FailFast

from repro import paths
from repro.documents import read_json
from repro.emulators.backends import compute_rom_hash, make_emulator
from repro.emulators.base import undo_score_rollover
from repro.errors import ReproError, SettingError
from repro.validation import NonNegativeInt, Skip, validate

FORMAT_VERSION = 1
FILE_NAME = "demonstration.json"
VIDEO_NAME = "demonstration.mp4"
MAX_FRAMES = 4_000_000


@dataclass(frozen=True)
class Demonstration:
    """Actions that reach `score` from reset under the `deterministic` protocol, each repeated for `skip` frames."""

    env: str
    rom_sha256: str | None
    skip: Skip
    score: int
    actions: Annotated[list[NonNegativeInt], FailFast()]
    """Indices into the game's action set."""
    rewards: Annotated[list[int], FailFast()]
    """The raw reward of each action."""

    def __post_init__(self) -> None:
        if len(self.rewards) != len(self.actions) or sum(self.rewards) != self.score:
            raise SettingError(
                f"Expected {len(self.actions):,} rewards, one per action, that sum to score={self.score}; "
                f"found {len(self.rewards):,} that sum to {sum(self.rewards)}."
            )
        if self.frames > MAX_FRAMES:
            raise SettingError(f"The demonstration has {self.frames:,} frames; the limit is {MAX_FRAMES:,}.")

    @property
    def frames(self) -> int:
        """The length in emulator frames."""
        return len(self.actions) * self.skip

    def to_json(self) -> str:
        """Return the file content, with one field per line."""
        fields = {"format": FORMAT_VERSION, "protocol": "deterministic", **asdict(self)}
        lines = (f' "{name}": {json.dumps(value, separators=(",", ":"))}' for name, value in fields.items())
        return "{\n" + ",\n".join(lines) + "\n}\n"


def record_demonstration(
    game: str, actions: Sequence[int], skip: int, expected_score: int | None = None
) -> Demonstration:
    """Execute `actions` from reset on the reference emulator, `skip` frames each, and drop those after game over.

    Raise if `expected_score` is given and differs from the resulting score.
    """
    rewards = []
    with make_emulator(game, 1, None, "stock") as emulator:
        validate_actions(actions, skip, emulator.num_actions)
        for frame_actions in torch.tensor(actions)[:, None, None].expand(-1, 1, skip):
            emulator.step(frame_actions)
            rewards.append(undo_score_rollover(emulator.buffers.raw_reward.numpy()).item())
            if emulator.buffers.game_over:
                break
    if expected_score not in (None, sum(rewards)):
        raise ReproError(
            f"The trajectory scores {sum(rewards):,} on the reference emulator; expected {expected_score:,}."
        )
    return Demonstration(game, compute_rom_hash(game), skip, sum(rewards), list(actions[: len(rewards)]), rewards)


def validate_actions(actions: Sequence[int], skip: int, num_actions: int) -> None:
    """Raise unless `actions` last 1 to `MAX_FRAMES` frames at `skip`, and each is below `num_actions`."""
    if not 0 < len(actions) * skip <= MAX_FRAMES:
        raise SettingError(f"A demonstration must have 1 to {MAX_FRAMES:,} frames, not {len(actions) * skip:,}.")
    for position, action in enumerate(actions, 1):
        if not 0 <= action < num_actions:
            raise SettingError(
                f"Action number {position} is {action}, but this game has actions 0 to {num_actions - 1}."
            )


def load_demonstration(path: Path) -> Demonstration:
    """Read and validate the demonstration file at `path`."""
    remedy = f"To make a demonstration from a list of actions: repro demo actions={path} env=..."
    try:
        fields = read_json(path)
    except SettingError as error:
        raise SettingError(f"{error} {remedy}") from None
    try:
        if (version := fields.pop("format")) > FORMAT_VERSION:
            raise ReproError(f"{path} has format={version}, from a later release. Upgrade to open it.")
        if (protocol := fields.pop("protocol")) != "deterministic":
            raise SettingError(f"Its protocol is {protocol!r}, but demonstrations are replayed under 'deterministic'.")
        return validate(Demonstration, fields)
    except SettingError as error:
        raise SettingError(f"The demonstration {path} is corrupt. {str(error).splitlines()[0]}") from None
    except KeyError as error:
        raise SettingError(f"{path} is not a demonstration: it has no field {error}. {remedy}") from None
    except (TypeError, AttributeError):
        raise SettingError(f"{path} is not a demonstration. {remedy}") from None


def find_demonstrations(names: str | None, game: str) -> list[Demonstration]:
    """Return the distinct demonstrations of `game` in `names`, or the released one if `names` is None.

    `names` is a comma-separated list of files, directories to search recursively, and released names.
    """
    if names is None and not (paths.RELEASED / f"go-explore-{game}").exists():
        raise SettingError(f"No demonstration is released for {game}. Run make go-explore, then set demos=.")
    names = names or f"go-explore-{game}"
    demos = []
    for name in [names] if Path(names).exists() else filter(None, map(str.strip, names.strip("[]").split(","))):
        path = Path(name).expanduser()
        path = path if path.exists() else paths.RELEASED / name
        if not (files := [path] if path.is_file() else sorted(path.glob(f"**/{FILE_NAME}"))):
            raise SettingError(f"No demonstration at '{name}'. Expected a file, an exploration run or a released name.")
        for file in files:
            demos.append(demonstration := load_demonstration(file))
            if demonstration.env != game:
                raise SettingError(f"{file} is a demonstration of {demonstration.env}, not of env={game}.")
            if demonstration.rom_sha256 != compute_rom_hash(game):
                raise SettingError(f"{file} was recorded on another ROM than the one installed for env={game}.")
    if not demos:
        raise SettingError(f"demos={names} names no demonstration.")
    return [demo for index, demo in enumerate(demos) if demo not in demos[:index]]


def load_released_frame_actions(game: str) -> list[int]:
    """Return the action at each frame of the released demonstration of `game`, or [] if there is none."""
    demos = find_demonstrations(None, game) if (paths.RELEASED / f"go-explore-{game}").exists() else []
    return [action for demo in demos for action in demo.actions for _ in range(demo.skip)]
