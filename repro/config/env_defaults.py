"""The default settings that are derived from a Gymnasium environment's spaces."""

from typing import Any

MAX_NATIVE_SIZE = 96
"""An image up to this height and width is observed as it is. A larger one is preprocessed like an Atari screen."""


def inspect_env(name: str) -> tuple[str, dict[str, Any]]:
    """Create the environment `name`. Return its `env_type` for configs/env/gymnasium.yaml, and a config layer."""
    from repro.emulators.gymnasium_backend import describe_env
    from repro.nn.layers import is_small_image

    description = describe_env(name)
    layout, protocol = description.layout, {"skip": description.frame_skip}
    is_native = max(layout.height, layout.width) <= MAX_NATIVE_SIZE
    if is_native:
        protocol |= {"height": layout.height, "width": layout.width, "color": layout.channels == 3}
        protocol |= {} if description.is_atari else {"stack": 1}
    is_small = is_native and is_small_image((layout.height, layout.width))
    return "atari" if description.is_atari else "small_image" if is_small else "image", {"protocol": protocol}
