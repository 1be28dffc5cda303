"""A seeded reset of ale-py's Gymnasium environment that does not load the ROM again, which takes over 100 ms."""

import struct
from typing import Any

import gymnasium
import numpy as np
from ale_py import ALEState

_LENGTH = struct.Struct("<i")
"""The prefix of each string in a serialized state."""
_BODY_LENGTH_OFFSET = 24
"""The offset of the length of the string that contains the generator."""


class FastSeededReset(gymnasium.Wrapper):
    """Gives the episodes of `reset(seed=...)` by restoring the first initial state, with a reseeded generator.

    The seed affects only the generator of sticky actions. Every call must have a `seed`.
    """

    _initial_state: bytes | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        atari: Any = self.unwrapped
        if self._initial_state is None:
            self._initial_result = self.env.reset(seed=seed, options=options)
            initial_state = atari.clone_state(include_rng=True).serialize()
            self._initial_generator = _serialize_generator(self._initial_result[1]["seeds"][1])
            if self._initial_generator in initial_state:  # not if the reset draws from it, as in Berzerk
                self._initial_state = initial_state
        else:
            self.env.reset(options=options)  # resets the last action and the partially rendered frame, as in ale.py
            generator = _serialize_generator(atari.seed_game(seed)[1])
            state = bytearray(self._initial_state.replace(self._initial_generator, generator))
            (body_length,) = _LENGTH.unpack_from(state, _BODY_LENGTH_OFFSET)
            _LENGTH.pack_into(state, _BODY_LENGTH_OFFSET, body_length + len(state) - len(self._initial_state))
            atari.restore_state(ALEState(bytes(state)))
        return self._initial_result


def _serialize_generator(seed: int) -> bytes:
    """Return a `std::mt19937` seeded from `seed` as ALE stores it: a string of its 624 words and its position."""
    state: Any = np.random.RandomState(seed).get_state()
    text = " ".join(map(str, [*state[1].tolist(), state[2]])).encode()
    return _LENGTH.pack(len(text)) + text
