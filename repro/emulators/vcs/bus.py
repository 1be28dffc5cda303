"""Address decoding, and bus access for addresses that are known only at run time."""

from enum import Enum, auto

from repro.emulators.mos6502.ir import Value, if_, return_
from repro.emulators.mos6502.memory import Record, subroutine
from repro.emulators.vcs import riot, tia
from repro.emulators.vcs.cartridge import CARTRIDGE_SPACE, Cartridge
from repro.emulators.vcs.state import OVERRUN_CYCLE


class Device(Enum):
    """The devices on the bus."""

    TIA = auto()
    RAM = auto()
    RIOT = auto()
    CARTRIDGE = auto()


def get_device(address: int) -> Device:
    """Return the device at the compile-time constant `address`."""
    if address & CARTRIDGE_SPACE:
        return Device.CARTRIDGE
    if not address & 0x80:
        return Device.TIA
    return Device.RIOT if address & 0x200 else Device.RAM


def is_ram(address: Value) -> Value:
    """Return whether `address` selects RAM."""
    return address & 0x1280 == 0x80


def is_tia(address: Value) -> Value:
    """Return whether `address` selects the TIA."""
    return address & 0x1080 == 0


@subroutine
def read(vcs: Record, address: Value, open_bus_value: Value, cycle: Value, *, cartridge: Cartridge) -> Value:
    """Return the byte at `address` on `cycle`. `open_bus_value` supplies the bits that the TIA does not drive."""
    with if_(address & CARTRIDGE_SPACE):
        cartridge.apply_hotspot(vcs, address)
        return_(cartridge.fetch(cartridge.get_bank(vcs, address), address))
    with if_(is_ram(address)):
        return_(vcs.ram[address & 0x7F])
    with if_(is_tia(address)):
        return_(tia.read(vcs, address, cycle) | open_bus_value & 0x3F)
    return riot.read(vcs, address, cycle)


@subroutine
def write(vcs: Record, address: Value, value: Value, cycle: Value, *, cartridge: Cartridge) -> Value:
    """Write `value` to `address` on `cycle`, and return the cycle at which the CPU resumes."""
    with if_(is_ram(address)):
        vcs.ram[address & 0x7F] = value
        return_(cycle)
    with if_(is_tia(address)):
        with if_(cycle >= OVERRUN_CYCLE, unlikely=True):
            vcs.frame_done = 1
        return_(tia.write_dynamic(vcs, address & 0x3F, value, cycle))
    with if_(address & CARTRIDGE_SPACE):
        cartridge.apply_hotspot(vcs, address)
        return_(cycle)
    riot.write(vcs, address, value, cycle)
    return cycle
