"""Compare random 6502 programs on ALE and the compiled Atari, to cover hardware edge cases that games rarely reach."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ale_py import ALEInterface, LoggerMode

from repro.emulators import vcs
from repro.emulators.mos6502.instructions import INSTRUCTIONS, AddressingMode
from repro.emulators.vcs.objects import Register as R

# ALE selects the rules by file name. This game's rules never end a random program, and it has no start actions.
ROM_ID = "montezuma_revenge"
LDA, LDX, STA, LDA_ZERO_PAGE, NOP = 0xA9, 0xA2, 0x85, 0xA5, 0xEA


def assemble_write(register: int, value: int) -> list[int]:
    return [LDA, value, STA, register]


def assemble_line_delay(lines: int) -> list[int]:
    return [LDX, lines, STA, R.WSYNC, 0xCA, 0xD0, 0xFB]


def assemble_cycle_delay(cycles: int) -> list[int]:
    """Return code that takes `cycles` cycles, which must not be 1."""
    return [0x24, 0x80] * (cycles % 2) + [NOP] * (cycles // 2 - cycles % 2)


def build_rom(frame_code: Sequence[int]) -> bytes:
    """Return a 4 KB ROM that loops over a VSYNC and `frame_code`."""
    code = [
        *assemble_write(R.VSYNC, 2),
        *assemble_line_delay(3),
        *assemble_write(R.VSYNC, 0),
        *frame_code,
        0x4C,
        0x00,
        0xF0,
    ]
    return bytes(code).ljust(4092, b"\x02") + b"\x00\xf0\x00\xf0"


def assert_matches_ale(rom: bytes, directory: Path, translate: bool, frames: int = 20) -> ALEInterface:
    path = directory / f"{ROM_ID}.bin"
    path.write_bytes(rom)
    ALEInterface.setLoggerMode(LoggerMode.Error)
    ale = ALEInterface()
    ale.setFloat("repeat_action_probability", 0.0)
    ale.loadROM(str(path))
    ale.reset_game()
    game = replace(vcs.GAMES[ROM_ID], name="test_program", scheme="4K")
    compiled = vcs.Batch(game, rom, 1, vcs.ImageFormat(), translate=translate)
    compiled.reset(np.ones(1, bool), np.zeros(1, int))
    for frame in range(frames):
        ale.act(frame % 18)
        compiled.step(np.array([[frame % 18]]))
        np.testing.assert_array_equal(compiled.ram[0], ale.getRAM())
        np.testing.assert_array_equal(compiled.images[0].transpose(1, 2, 0), ale.getScreenRGB())
    return ale


def generate_tia_program(rng: np.random.Generator, registers: Sequence[int], writes: int = 450) -> list[int]:
    code = assemble_line_delay(32)
    for index in range(writes):
        register, value = int(rng.choice(registers)), int(rng.integers(256))
        if register in (R.VBLANK, R.RESMP0, R.RESMP1) and rng.random() < 0.7:
            value = 0
        code += assemble_cycle_delay(int(rng.choice([0, 0, 2, 3, 4, 5, 6, 7]))) + assemble_write(register, value)
        if rng.random() < 0.15:
            code += [STA, R.WSYNC]
        if index % 8 == 0:
            code += [LDA_ZERO_PAGE, int(rng.integers(14)), STA, 0x80 + index // 8]
    return code + assemble_line_delay(130)


def generate_cpu_program(rng: np.random.Generator, instructions: int = 600) -> list[int]:
    """Return straight-line code that accesses all of RAM and ROM, and whose timing affects the timer and the screen."""
    jumps = ("JMP", "JSR", "RTS", "RTI", "BRK", "TXS")
    opcodes = [opcode for opcode, instruction in INSTRUCTIONS.items() if instruction.name not in jumps]
    code = [*assemble_line_delay(36), LDA, 255, 0x8D, 0x95, 0x02]
    for index in range(instructions):
        opcode, byte = int(rng.choice(opcodes)), int(rng.integers(256))
        instruction, ram_address = INSTRUCTIONS[opcode], 0x80 + byte % 0x38
        match instruction.mode:
            case AddressingMode.IMPLIED:
                code += [LDX, 0xB0, 0x9A, opcode] if instruction.name[0] == "P" else [opcode]
            case AddressingMode.IMMEDIATE:
                code += [opcode, byte]
            case AddressingMode.RELATIVE:
                code += [opcode, 2, 0xE6, ram_address]
            case AddressingMode.ZERO_PAGE:
                code += [opcode, ram_address]
            case AddressingMode.ABSOLUTE:
                code += [opcode, ram_address, 0x01]
            case AddressingMode.ZERO_PAGE_X | AddressingMode.ZERO_PAGE_Y:
                code += [
                    LDX if instruction.mode is AddressingMode.ZERO_PAGE_X else 0xA0,
                    byte,
                    opcode,
                    (ram_address - byte) % 256,
                ]
            case AddressingMode.ABSOLUTE_X | AddressingMode.ABSOLUTE_Y:
                code += [opcode, byte, 0xF1]
            case AddressingMode.INDIRECT_X:
                code += [LDX, 0xF2, 0x86, 0xF1, LDX, byte, opcode, (0xF0 - byte) % 256]
            case AddressingMode.INDIRECT_Y:
                code += [LDX, 0xF2, 0x86, 0xF1, LDX, byte, 0x86, 0xF0, opcode, 0xF0]
        if index % 12 == 0:  # store the flags, the accumulator and the timer
            code += [LDX, 0xBC + index // 12, 0x9A, 0x08, STA, R.COLUBK, 0x4D, 0x84, 0x02]
    return code + assemble_line_delay(190)


@pytest.mark.usefixtures("optimized")
@pytest.mark.parametrize("seed", range(4))
def test_random_tia_writes_match_ale(seed: int, tmp_path: Path) -> None:
    registers = [register for register in R if register not in (R.VSYNC, R.RSYNC)]
    program = generate_tia_program(np.random.default_rng(seed), registers)
    ale = assert_matches_ale(build_rom(program), tmp_path, translate=seed % 2 == 0)
    assert len(np.unique(ale.getScreen())) > 20


@pytest.mark.usefixtures("optimized")
@pytest.mark.parametrize("translate", [False, True])
def test_random_instructions_match_ale(translate: bool, tmp_path: Path) -> None:
    ale = assert_matches_ale(build_rom(generate_cpu_program(np.random.default_rng(translate))), tmp_path, translate)
    assert len(np.unique(ale.getRAM())) > 30
