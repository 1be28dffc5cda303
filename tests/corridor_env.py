"""A small Gymnasium environment, and a factory file for `env=`."""

import gymnasium
import numpy as np
from gymnasium import spaces

RENDERED_COLOR = (10, 200, 30)


class Corridor(gymnasium.Env):
    """Action 1 advances, for a reward of 0.25, and others cost 0.125. Position 3 terminates, and step 5 truncates.

    The image marks the position in its first row, and its other rows are noise that depends on the seed.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 1}  # noqa: RUF012

    def __init__(self, render_mode=None):
        self.render_mode, self.action_space = render_mode, spaces.Discrete(3)
        self.observation_space = spaces.Dict(image=spaces.Box(0, 255, (7, 7, 3), np.uint8), task=spaces.Text(5))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.step_count = 0
        return self.make_observation(), {}

    def step(self, action):
        self.position += action == 1
        self.step_count += 1
        return self.make_observation(), 0.25 if action == 1 else -0.125, self.position == 3, self.step_count == 5, {}

    def render(self):
        return np.full((20, 30, 3), RENDERED_COLOR, np.uint8)

    def make_observation(self):
        image = self.np_random.integers(256, size=(7, 7, 3), dtype=np.uint8)
        image[0] = 255 * (np.arange(7) == self.position)[:, None]
        return {"image": image, "task": "go"}


def make_env(render_mode=None):
    return Corridor(render_mode)
