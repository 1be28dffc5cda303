"""Compile and load the native kernel for one game."""

import ctypes
import hashlib
import sys
from functools import cache

from repro.emulators.mos6502.native import NativeCode
from repro.emulators.vcs import kernel
from repro.emulators.vcs.cartridge import Cartridge
from repro.emulators.vcs.console import KernelSpec
from repro.emulators.vcs.flow import find_code_regions
from repro.emulators.vcs.games import Game
from repro.emulators.vcs.rom_metadata import read_entry_points


class Kernel:
    """The entry points of `code` as Python callables. See `kernel.py`."""

    def __init__(self, code: NativeCode) -> None:
        self._code = code
        address, descriptor = ctypes.c_void_p, ctypes.c_int
        self.run_job = code.get_function("run_job", None, address, address)
        self.run_worker = code.get_function("run_worker", ctypes.c_int, address, address, descriptor, descriptor)


@cache
def load_kernel(game: Game, rom: bytes, translate: bool) -> Kernel:
    """Return the kernel for `game` and `rom`, compiling it unless it is cached.

    With `translate=False` the kernel only interprets: it compiles faster and runs several times slower.
    """

    def build_ir() -> str:
        if translate:
            print(f"Compiling the Atari emulator for {game} (once, in under a minute).", file=sys.stderr)
        cartridge = Cartridge(rom, game.scheme)
        regions = find_code_regions(cartridge, read_entry_points(game)) if translate else []
        return kernel.build_ir(KernelSpec(game, cartridge, regions))

    return Kernel(NativeCode(game.name, "repro.emulators.vcs", (hashlib.sha256(rom).hexdigest(), translate), build_ir))
