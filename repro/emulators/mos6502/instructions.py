"""The 6502's opcode table: the mnemonic, addressing mode and cycle count of each opcode."""

from dataclasses import dataclass
from enum import Enum, auto


class AddressingMode(Enum):
    """How an instruction locates its operand. The first ten are in the order of the table columns below."""

    IMPLIED = auto()
    IMMEDIATE = auto()
    ZERO_PAGE = auto()
    ZERO_PAGE_X = auto()
    ZERO_PAGE_Y = auto()
    ABSOLUTE = auto()
    ABSOLUTE_X = auto()
    ABSOLUTE_Y = auto()
    INDIRECT_X = auto()
    INDIRECT_Y = auto()
    INDIRECT = auto()
    RELATIVE = auto()


@dataclass(frozen=True)
class Instruction:
    """The mnemonic `name`, addressing `mode` and base cycle count of one opcode."""

    name: str
    mode: AddressingMode
    cycles: int
    """Excludes the extra cycles of a taken branch or of a read across a page boundary."""

    @property
    def size(self) -> int:
        """The length in bytes, including the opcode."""
        if self.mode is AddressingMode.IMPLIED:
            return 1
        return (
            3
            if self.mode
            in (AddressingMode.ABSOLUTE, AddressingMode.ABSOLUTE_X, AddressingMode.ABSOLUTE_Y, AddressingMode.INDIRECT)
            else 2
        )


# Each cell is opcode/cycles, and the columns are the first ten modes.
_TABLE = """
     impl  #imm  zp    zp,X  zp,Y  abs   abs,X abs,Y (zp,X) (zp),Y
LDA  -     A9/2  A5/3  B5/4  -     AD/4  BD/4  B9/4  A1/6   B1/5
LDX  -     A2/2  A6/3  -     B6/4  AE/4  -     BE/4  -      -
LDY  -     A0/2  A4/3  B4/4  -     AC/4  BC/4  -     -      -
STA  -     -     85/3  95/4  -     8D/4  9D/5  99/5  81/6   91/6
STX  -     -     86/3  -     96/4  8E/4  -     -     -      -
STY  -     -     84/3  94/4  -     8C/4  -     -     -      -
ORA  -     09/2  05/3  15/4  -     0D/4  1D/4  19/4  01/6   11/5
AND  -     29/2  25/3  35/4  -     2D/4  3D/4  39/4  21/6   31/5
EOR  -     49/2  45/3  55/4  -     4D/4  5D/4  59/4  41/6   51/5
ADC  -     69/2  65/3  75/4  -     6D/4  7D/4  79/4  61/6   71/5
SBC  -     E9/2  E5/3  F5/4  -     ED/4  FD/4  F9/4  E1/6   F1/5
CMP  -     C9/2  C5/3  D5/4  -     CD/4  DD/4  D9/4  C1/6   D1/5
CPX  -     E0/2  E4/3  -     -     EC/4  -     -     -      -
CPY  -     C0/2  C4/3  -     -     CC/4  -     -     -      -
BIT  -     -     24/3  -     -     2C/4  -     -     -      -
ASL  0A/2  -     06/5  16/6  -     0E/6  1E/7  -     -      -
ROL  2A/2  -     26/5  36/6  -     2E/6  3E/7  -     -      -
LSR  4A/2  -     46/5  56/6  -     4E/6  5E/7  -     -      -
ROR  6A/2  -     66/5  76/6  -     6E/6  7E/7  -     -      -
DEC  -     -     C6/5  D6/6  -     CE/6  DE/7  -     -      -
INC  -     -     E6/5  F6/6  -     EE/6  FE/7  -     -      -
JMP  -     -     -     -     -     4C/3  -     -     -      -
JSR  -     -     -     -     -     20/6  -     -     -      -
"""
_IMPLIED = """
TAX AA/2  TAY A8/2  TXA 8A/2  TYA 98/2  TSX BA/2  TXS 9A/2  INX E8/2  INY C8/2  DEX CA/2  DEY 88/2
CLC 18/2  SEC 38/2  CLD D8/2  SED F8/2  CLI 58/2  SEI 78/2  CLV B8/2  NOP EA/2
PHA 48/3  PHP 08/3  PLA 68/4  PLP 28/4  RTS 60/6  RTI 40/6  BRK 00/7
"""
_BRANCHES = "BPL 10/2  BMI 30/2  BVC 50/2  BVS 70/2  BCC 90/2  BCS B0/2  BNE D0/2  BEQ F0/2"


# No supported game uses these intentionally, but Montezuma's Revenge can jump into its own data, and ALE keeps
# executing. The cycle counts are ALE's, which has one too many for zero-page LAX.
_UNDOCUMENTED_TABLE = """
     impl  #imm  zp    zp,X  zp,Y  abs   abs,X abs,Y (zp,X) (zp),Y
SLO  -     -     07/5  17/6  -     0F/6  1F/7  1B/7  03/8   13/8
RLA  -     -     27/5  37/6  -     2F/6  3F/7  3B/7  23/8   33/8
SRE  -     -     47/5  57/6  -     4F/6  5F/7  5B/7  43/8   53/8
RRA  -     -     67/5  77/6  -     6F/6  7F/7  7B/7  63/8   73/8
DCP  -     -     C7/5  D7/6  -     CF/6  DF/7  DB/7  C3/8   D3/8
ISB  -     -     E7/5  F7/6  -     EF/6  FF/7  FB/7  E3/8   F3/8
SAX  -     -     87/3  -     97/4  8F/4  -     -     83/6   -
LAX  -     -     A7/4  -     B7/4  AF/4  -     BF/4  A3/6   B3/5
LAS  -     -     -     -     -     -     -     BB/4  -      -
SHA  -     -     -     -     -     -     -     9F/5  -      93/6
SHS  -     -     -     -     -     -     -     9B/5  -      -
SHX  -     -     -     -     -     -     -     9E/5  -      -
SHY  -     -     -     -     -     -     9C/5  -     -      -
NOP  1A/2  80/2  04/3  14/4  -     0C/4  1C/4  -     -      -
NOP  3A/2  82/2  44/3  34/4  -     -     3C/4  -     -      -
NOP  5A/2  89/2  64/3  54/4  -     -     5C/4  -     -      -
NOP  7A/2  C2/2  -     74/4  -     -     7C/4  -     -      -
NOP  DA/2  E2/2  -     D4/4  -     -     DC/4  -     -      -
NOP  FA/2  -     -     F4/4  -     -     FC/4  -     -      -
"""
_UNDOCUMENTED_IMMEDIATE = "ANC 0B/2  ANC 2B/2  ASR 4B/2  ARR 6B/2  ANE 8B/2  LXA AB/2  SBX CB/2  SBC EB/2"


def _parse_table(table: str, opcode_lists: dict[AddressingMode, str]) -> dict[int, Instruction]:
    cells = []
    for row in table.strip().splitlines()[1:]:
        name, *columns = row.split()
        cells += [(name, mode, cell) for mode, cell in zip(AddressingMode, columns, strict=False) if cell != "-"]
    for mode, text in opcode_lists.items():
        tokens = text.split()
        cells += [(name, mode, cell) for name, cell in zip(tokens[::2], tokens[1::2], strict=True)]
    return {int(cell[:2], 16): Instruction(name, mode, int(cell[3:])) for name, mode, cell in cells}


DOCUMENTED_INSTRUCTIONS = _parse_table(
    _TABLE, {AddressingMode.IMPLIED: _IMPLIED, AddressingMode.RELATIVE: _BRANCHES, AddressingMode.INDIRECT: "JMP 6C/5"}
)
INSTRUCTIONS = DOCUMENTED_INSTRUCTIONS | _parse_table(
    _UNDOCUMENTED_TABLE, {AddressingMode.IMMEDIATE: _UNDOCUMENTED_IMMEDIATE}
)
"""Indexed by opcode. The twelve missing opcodes halt a real 6502."""
