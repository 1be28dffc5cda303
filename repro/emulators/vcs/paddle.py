"""The paddle controller: a potentiometer that the TIA reads and a button that the RIOT reads."""

from repro.emulators.mos6502.ir import (
    Value,
    bool_to_int,
    maximum,
    minimum,
    select,
)
from repro.emulators.mos6502.memory import Record
from repro.emulators.vcs.objects import (
    Register,
)
from repro.emulators.vcs.state import (
    Control,
)

PADDLE_LIMITS = (27_450, 790_196)
PADDLE_CENTER = sum(PADDLE_LIMITS) // 2
_PADDLE_STEP = 23_000


def read_charge(vcs: Record, port: Value, cycle: Value) -> Value:
    """Return 0x80 if the capacitor of `port` has charged by `cycle`, else 0.

    The charging time grows with resistance.
    """
    resistance = select(port == vcs.paddle_port, vcs.paddle_resistance, PADDLE_CENTER)
    charging_cycles = (resistance * 119) // 6250
    charged = (vcs.registers[Register.VBLANK] & 0x80 == 0) & (cycle > vcs.paddle_release_cycle + charging_cycles)
    return select((vcs.paddle_resistance != 0) & (charged | (port > 1)), 0x80, 0)


def turn_paddle(vcs: Record) -> None:
    """Change the paddle's resistance by one frame of LEFT or RIGHT."""
    direction = bool_to_int(vcs.controls & Control.LEFT != 0) - bool_to_int(vcs.controls & Control.RIGHT != 0)
    resistance = vcs.paddle_resistance + direction * _PADDLE_STEP
    vcs.paddle_resistance = minimum(maximum(resistance, PADDLE_LIMITS[0]), PADDLE_LIMITS[1])


def read_button(vcs: Record) -> Value:
    """Return the bit of the joystick port that the paddle's button clears while FIRE is held, else 0."""
    return select(vcs.controls & Control.FIRE, 0x80 >> vcs.paddle_port, 0)
