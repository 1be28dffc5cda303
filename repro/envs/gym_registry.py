"""Gymnasium registration. The entry points are strings, so torch is imported only when an environment is created."""

import gymnasium

from repro.emulators.games import list_atari_titles, list_game_names

_SINGLE_ENTRY_POINT = "repro.envs.gym_single:GymEnv"
_ALE_ID_SETTINGS = {
    "{}NoFrameskip-v4": {"frameskip": 1, "repeat_action_probability": 0.0},
    "{}-v5": {"frameskip": 4, "repeat_action_probability": 0.25},
}
"""The settings of ale-py's ids, whose observation is the screen."""


def register_gym_ids() -> None:
    """Register every game as `repro/NAME-v0`, for `gymnasium.make` and `gymnasium.make_vec`.

    Each Atari game also gets the equivalents of ale-py's ids, such as `repro/PongNoFrameskip-v4` and `repro/Pong-v5`.
    """
    for name in list_game_names():
        gymnasium.register(
            f"repro/{name}-v0",
            entry_point=_SINGLE_ENTRY_POINT,
            vector_entry_point="repro.envs.gym_vector:GymVectorEnv",
            kwargs={"name": name},
        )
    for title, name in list_atari_titles().items():
        for id_format, settings in _ALE_ID_SETTINGS.items():
            kwargs = {"name": name, "obs_type": "rgb", "pooled_frames": 1, "stack": 1, **settings}
            gymnasium.register(f"repro/{id_format.format(title)}", _SINGLE_ENTRY_POINT, kwargs=kwargs)
