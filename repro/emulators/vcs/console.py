"""Run one console for one frame, combining translated code, the interpreter and the game's rules."""

from dataclasses import dataclass

import numpy as np

from repro.emulators.mos6502.ir import (
    Value,
    Variable,
    as_value,
    bool_to_int,
    else_,
    if_,
    minimum,
    select,
    switch_cases,
    while_,
)
from repro.emulators.mos6502.memory import Array, Record, clear_memory, copy_memory, subroutine
from repro.emulators.vcs import beam, interpreter, paddle, tia, translator
from repro.emulators.vcs.cartridge import Cartridge
from repro.emulators.vcs.flow import Region
from repro.emulators.vcs.games import Game
from repro.emulators.vcs.state import (
    CLOCKS_PER_CYCLE,
    CONSOLE,
    CYCLES_PER_LINE,
    HEIGHT,
    MAX_INSTRUCTIONS,
    UNREACHABLE_CYCLE,
    WIDTH,
    WORKSPACE,
)


@dataclass(frozen=True)
class KernelSpec:
    """The compile-time inputs of a kernel. `regions` is the code to translate, and may be empty."""

    game: Game
    cartridge: Cartridge
    regions: list[Region]

    def __str__(self) -> str:
        return self.game.name


@subroutine
def load_state(vcs: Record, console: Record, *, spec: KernelSpec) -> None:
    """Copy the `CONSOLE` record `console` into the workspace `vcs` and rebuild the derived fields."""
    copy_memory(vcs, console, CONSOLE.itemsize)
    vcs.first_line = spec.game.first_line
    # A snapshot can come from a corrupt file, and these fields are used as table indices.
    for object_index in tia.MOVABLE_OBJECTS:
        vcs.positions[object_index] = minimum(vcs.positions[object_index], WIDTH - 1)
    for slot_index in range(4):
        vcs.banks[slot_index] %= spec.cartridge.num_banks
    for player in range(2):
        vcs.first_copy_hidden[player] &= 1
    vcs.playfield_mirrored &= 1
    vcs.buffer_index &= 1
    vcs.timer_shift &= 15
    vcs.cycle &= UNREACHABLE_CYCLE - 1
    tia.rebuild_derived_state(vcs)


def step_frame(vcs: Record, buffers: Array, spec: KernelSpec) -> Value:
    """Run one frame under `vcs.controls` and return its raw reward. `buffers` is the field of `SNAPSHOT`."""
    start_state = Array.allocate(1, CONSOLE)[0]
    copy_memory(start_state, vcs, CONSOLE.itemsize)
    pixel_count = _run_frame(vcs, spec=spec)
    with if_(pixel_count == HEIGHT * WIDTH):
        copy_memory(buffers[vcs.buffer_index], start_state, CONSOLE.itemsize)
    with else_(), if_(vcs.rendering):
        _fill_from_older_frame(vcs, buffers[vcs.buffer_index], pixel_count, spec=spec)

    status = spec.game.rules(vcs.ram, vcs)
    raw_reward = status.score - vcs.score if status.raw_reward is None else status.raw_reward
    vcs.score, vcs.game_over = status.score, bool_to_int(status.game_over)
    vcs.lives = select(status.game_over, 0, status.lives)
    return as_value(raw_reward)


@subroutine
def _fill_from_older_frame(vcs: Record, older_state: Record, start: Value, *, spec: KernelSpec) -> None:
    """Fill the screen from pixel `start` on by replaying the frame that began in `older_state`."""
    screen, replay = Array.allocate(HEIGHT * WIDTH, np.uint8), Array.allocate(1, WORKSPACE)[0]
    clear_memory(screen, HEIGHT * WIDTH)
    with if_(older_state.tag):
        clear_memory(replay, WORKSPACE.itemsize)
        load_state(replay, older_state, spec=spec)
        replay.screen_address, replay.rendering = screen.get_address(), 1
        _run_frame(replay, spec=spec)
    copy_memory(
        Array.from_address(vcs.screen_address, np.uint8).offset_by(start),
        screen.offset_by(start),
        HEIGHT * WIDTH - start,
    )


@subroutine
def _run_frame(vcs: Record, *, spec: KernelSpec) -> Value:
    """Run until the game ends a frame or ALE would abort it. Return the number of pixels that the beam passed."""
    if spec.game.paddle_port is not None:
        paddle.turn_paddle(vcs)
    with if_(vcs.mid_frame == 0):
        elapsed_cycles = vcs.cycle // CYCLES_PER_LINE * CYCLES_PER_LINE
        vcs.cycle -= elapsed_cycles
        vcs.timer_set_cycle -= elapsed_cycles
        tia.begin_frame(vcs, elapsed_cycles)
        vcs.buffer_index ^= 1
    beam.move_to_top(vcs)
    vcs.frame_done, vcs.instruction_count = 0, select(vcs.halted, MAX_INSTRUCTIONS, 0)
    with while_(lambda: (vcs.frame_done == 0) & (vcs.instruction_count < MAX_INSTRUCTIONS)):
        left_region = _run_translated(vcs, spec)
        with if_(left_region | vcs.frame_done == 0):
            interpreter.step_instruction(vcs, spec.cartridge)
    vcs.mid_frame = vcs.frame_done == 0
    # ALE renders only on a TIA access, and an aborted frame has made none.
    clock = select(vcs.frame_done, vcs.cycle * CLOCKS_PER_CYCLE, 0)
    beam.advance_to(vcs, clock)
    return beam.count_pixels_before(vcs, clock)


def _run_translated(vcs: Record, spec: KernelSpec) -> Value:
    """Run the translated region at the program counter, if any. Return whether control left for another region."""
    cartridge = spec.cartridge
    regions = {region.bank << 8 | region.page: region for region in spec.regions}
    left_region = Variable(0)
    for key in switch_cases(cartridge.get_bank(vcs, vcs.pc) << 8 | vcs.pc // cartridge.slot_size, list(regions)):
        left_region.set(translator.run_region(vcs, cartridge=cartridge, region=regions[key]))
    return left_region.get()
