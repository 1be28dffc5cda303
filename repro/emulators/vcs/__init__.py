"""A frame-exact Atari 2600 emulator that translates each ROM to native code. See docs/vcs.md."""

from repro.emulators.vcs.batch import Batch
from repro.emulators.vcs.games import GAMES, Game
from repro.emulators.vcs.image_format import ImageFormat
from repro.emulators.vcs.rom_metadata import is_certified
from repro.emulators.vcs.state import SNAPSHOT_VERSION

__all__ = ["GAMES", "SNAPSHOT_VERSION", "Batch", "Game", "ImageFormat", "is_certified"]
