"""The Gymnasium `Env` adapter, for one environment."""

from copy import deepcopy
from typing import Any, Self

import cv2
import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode

from repro.arrays import Uint8Array
from repro.envs.gym_vector import RENDER_MODES, GymVectorEnv, Info, Snapshot, extract_env_info
from repro.errors import SettingError, make_unknown_name_error

_OBSERVATION_TYPES = ("rgb", "grayscale", "ram")


class AleView:
    """The methods of ale-py's `ALEInterface` that Atari wrappers call, for one `screen` and its `info`."""

    def __init__(self, screen: Uint8Array | None, info: Info) -> None:
        self.screen, self._lives, self._ram = screen, int(info["lives"]), info["ram"]

    def lives(self) -> int:
        """Return the number of lives."""
        return self._lives

    def getRAM(self, output: Uint8Array | None = None) -> Uint8Array:
        """Return the RAM [bytes], in `output` if that is given."""
        return _copy_array(self._ram, output)

    def getScreenRGB(self, output: Uint8Array | None = None) -> Uint8Array:
        """Return the screen [height, width, 3], in `output` if that is given."""
        if self.screen is None:
            raise SettingError("The screen is available only with obs_type='rgb', 'grayscale' or 'ram'.")
        return _copy_array(self.screen, output)

    def getScreenGrayscale(self, output: Uint8Array | None = None) -> Uint8Array:
        """Return the screen's luminance [height, width], in `output` if that is given."""
        return _copy_array(cv2.cvtColor(self.getScreenRGB(), cv2.COLOR_RGB2GRAY), output)


class GymEnv(gymnasium.Env):
    """One environment of the game `name`. `settings` are those of `GymVectorEnv`, except `autoreset_mode`.

    The observation is the protocol's frame stack, unless `obs_type` selects the screen or the RAM, as in ale-py.
    """

    metadata: Info = {"render_modes": RENDER_MODES}  # noqa: RUF012 (Gymnasium reads it from the class)

    def __init__(self, name: str, render_mode: str | None = None, obs_type: str | None = None, **settings: Any) -> None:
        if obs_type not in (None, *_OBSERVATION_TYPES):
            raise make_unknown_name_error("obs_type", obs_type, _OBSERVATION_TYPES)
        self.render_mode, self._obs_type, self._has_game_ended = render_mode, obs_type, False
        settings["render_mode"] = render_mode or ("rgb_array" if obs_type else None)
        self._vector_env = vector_env = GymVectorEnv(name, 1, autoreset_mode=AutoresetMode.NEXT_STEP, **settings)
        observation, _ = self._convert_outputs(*vector_env.reset())
        self.observation_space = Box(0, 255, observation.shape, np.uint8)
        self.action_space = vector_env.single_action_space
        self.metadata = {key: value for key, value in vector_env.metadata.items() if key != "autoreset_mode"}
        self._frameskip = vector_env.protocol.skip  # Gymnasium's `AtariPreprocessing` reads it

    def __copy__(self) -> Self:
        return deepcopy(self)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Uint8Array, Info]:
        """Start an episode from `seed`. Return the observation and `info`.

        With `episodic_life` and no `seed`, a reset that directly follows a lost life continues the game.
        """
        super().reset(seed=seed)
        if self._has_game_ended:
            self._vector_env.reset()  # a seed's random stream includes one autoreset at the end of each game
        return self._convert_outputs(*self._vector_env.reset(seed=seed, options={"reset_mask": [True]}))

    def step(self, action: Any) -> tuple[Uint8Array, float, bool, bool, Info]:
        """Execute `action`. Return the observation, reward, terminated, truncated and `info`."""
        observations, (reward,), (terminated,), (truncated,), infos = self._vector_env.step([action])
        observation, info = self._convert_outputs(observations, infos)
        return observation, float(reward), bool(terminated), bool(truncated), info

    def render(self) -> Any:
        """Return the full screen as RGB [height, width, 3], or None without a `render_mode`."""
        if not self.render_mode:
            return None
        return self.ale.getScreenRGB() if self._obs_type else self._render_screen()

    def get_action_meanings(self) -> list[str]:
        """Return ALE's name of each action of an Atari game."""
        return self._vector_env.get_action_meanings()

    def snapshot(self) -> Snapshot:
        """Return the complete state, as arrays with one row. With an `obs_type`, that includes the screen."""
        return self._vector_env.snapshot() | ({"screen": self.ale.getScreenRGB()[None]} if self._obs_type else {})

    def restore(self, snapshot: Snapshot) -> tuple[Uint8Array, Info]:
        """Load a `snapshot` with the same game, backend and settings. Return the observation and `info`."""
        state = dict(snapshot)
        (screen,) = state.pop("screen", [None])
        return self._convert_outputs(*self._vector_env.restore(state), screen)

    def close(self) -> None:
        """Close the emulator."""
        self._vector_env.close()

    def _render_screen(self) -> Any:
        return (self._vector_env.render() or [None])[0]

    def _convert_outputs(
        self, observations: Uint8Array, infos: Info, screen: Uint8Array | None = None
    ) -> tuple[Uint8Array, Info]:
        """Return the observation and `info` for a batch of one, and update `ale` with `screen` or the current one."""
        info = extract_env_info(infos, 0)
        self._has_game_ended = "score" in info
        self.ale = ale = AleView(self._render_screen() if self._obs_type and screen is None else screen, info)
        if self._obs_type is None:
            return observations[0], info
        return {"rgb": ale.getScreenRGB, "grayscale": ale.getScreenGrayscale, "ram": ale.getRAM}[self._obs_type](), info


def _copy_array(source: Any, output: Uint8Array | None) -> Uint8Array:
    if output is None:
        return np.array(source)
    output[:] = source
    return output
