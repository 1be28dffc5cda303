"""The RIOT's timer and I/O ports. `bus.py` handles its 128 bytes of RAM."""

import numpy as np

from repro.emulators.mos6502.ir import Int, Value, Variable, as_value, else_, if_, select
from repro.emulators.mos6502.memory import Array, Record, subroutine
from repro.emulators.vcs import paddle
from repro.emulators.vcs.state import Control

_TIMER_SHIFTS = np.array([0, 3, 6, 10], np.uint8)
_DEFAULT_SWITCHES = 0x3F  # colour television, both difficulties at B, RESET and SELECT released


def is_timer_poll(address: int, branch: str) -> bool:
    """Return whether a loop that loads `address` and takes `branch` repeats while the timer reads from 1 to 127."""
    return (address & 0x1285, branch) in ((0x284, "BNE"), (0x284, "BPL"), (0x285, "BPL"))


def count_cycles_until_zero(vcs: Record, cycle: Value) -> Value:
    """Return the number of cycles after `cycle` for which the timer still reads above 0."""
    return vcs.timer_set_cycle + ((vcs.timer_start - 1) << vcs.timer_shift) - cycle


@subroutine
def read(vcs: Record, address: Value, cycle: Value) -> Value:
    """Return the timer or port register at `address` on `cycle`."""
    result = Variable(0)
    with if_(address & 4):
        result.set(_read_timer(vcs, address, cycle))
    with else_():
        controls = vcs.controls
        joysticks = 0xFF ^ select(vcs.paddle_resistance, paddle.read_button(vcs), controls & 0xF0)
        switches = _DEFAULT_SWITCHES ^ (controls & (Control.RESET | Control.SELECT)) >> 1
        result.set(select(address & 1, 0, select(address & 2, switches, joysticks)))
    return result.get()


def _read_timer(vcs: Record, address: Value, cycle: Value) -> Value:
    elapsed = cycle - 1 - vcs.timer_set_cycle
    intervals_left = vcs.timer_start - (elapsed >> vcs.timer_shift)
    result = Variable(intervals_left - 1)
    with if_(address & 1):
        result.set(select((intervals_left > 0) | (vcs.timer_acknowledge_delay != 0), 0, 0x80))
    with else_(), if_(intervals_left <= 0):
        # An expired timer decrements every cycle until it is read, then returns to its programmed interval.
        overdue = elapsed + 1 - (vcs.timer_start << vcs.timer_shift)
        with if_((overdue >= 2) & (vcs.timer_acknowledge_delay == 0)):
            vcs.timer_acknowledge_delay = overdue
        acknowledge_delay = vcs.timer_acknowledge_delay
        result.set(select(acknowledge_delay, intervals_left - acknowledge_delay, 0 - overdue) & 0xFF)
    return result.get()


def write(vcs: Record, address: Int, value: Int, cycle: Value) -> None:
    """Start the timer with `value` on `cycle` if `address` is a timer register. Other writes are ignored."""
    with if_(as_value(address & 0x14) == 0x14):
        vcs.timer_start = value
        vcs.timer_shift = Array.from_constant(_TIMER_SHIFTS)[address & 3]
        vcs.timer_set_cycle = cycle
        vcs.timer_acknowledge_delay = 0
