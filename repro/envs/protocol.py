"""Protocols: a paper's preprocessing settings and episode limits, which `Env` applies."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import yaml
from annotated_types import Interval

from repro.emulators.games import MARIO, MAZE, get_family
from repro.emulators.image import ImageSpec
from repro.errors import SettingError, make_unknown_name_error
from repro.paths import CONFIGS, list_config_names
from repro.validation import Fraction, PositiveInt, Skip, validate

ImageSize = Annotated[int, Interval(ge=1, le=1024)]
NoopCount = Annotated[int, Interval(ge=0, le=10_000)]
CroppedRowCount = Annotated[int, Interval(ge=0, le=50)]


@dataclass(frozen=True)
class Protocol:
    """The settings for sticky actions, frame skip, no-ops, the time limit and observations. See docs/protocols.md."""

    name: str
    sticky: Fraction
    """The probability, on every frame, that the last executed action repeats instead of the selected one."""
    skip: Skip
    min_noops: NoopCount
    max_noops: NoopCount
    max_frames: PositiveInt
    """The time limit. No-ops do not count toward it, and it is rounded up to whole steps."""
    height: ImageSize
    width: ImageSize
    color: bool
    pooled_frames: Skip
    stack: Annotated[int, Interval(ge=1, le=1024)]
    fill_stack: bool = False
    """Whether an episode's first image fills the whole stack. Otherwise the older slots are zeros."""
    cropped_rows: tuple[CroppedRowCount, CroppedRowCount] = (0, 0)
    one_level: bool = False
    """For Mario: an episode is one life on one level, and its score is the distance at its end."""

    def __post_init__(self) -> None:
        if self.min_noops > self.max_noops:
            raise SettingError(f"min_noops={self.min_noops} exceeds max_noops={self.max_noops}.")

    def check_compatibility(self, game: str) -> None:
        """Raise `SettingError` if `game` does not support these settings."""
        if self.one_level and get_family(game) != MARIO:
            raise SettingError(f"The {self.name} protocol has one_level=true, which requires Mario, not {game}.")
        if any(self.cropped_rows) and get_family(game) == MAZE:
            raise SettingError(
                f"{game} does not support cropping. Use cropped_rows=[0,0], not {list(self.cropped_rows)}."
            )

    def check_action_repeat(self, env_frame_skip: int, env_has_sticky_actions: bool) -> None:
        """Raise `SettingError` if these settings add to the frame skip or sticky actions of the environment itself."""
        if env_frame_skip > 1 and (self.skip, self.pooled_frames) != (env_frame_skip, 1):
            raise SettingError(
                f"The environment applies a frame skip of {env_frame_skip} itself, which requires "
                f"protocol.skip={env_frame_skip} and pooled_frames=1, not {self.skip} and {self.pooled_frames}."
            )
        if self.sticky and (env_has_sticky_actions or env_frame_skip > 1):
            raise SettingError(
                "The environment applies sticky actions or a frame skip itself, which requires protocol.sticky=0, "
                f"not {self.sticky}."
            )

    @property
    def image_spec(self) -> ImageSpec:
        """The image that the emulator must output on each step."""
        carried_frames = max(self.pooled_frames - self.skip, 0)
        return ImageSpec(self.height, self.width, self.color, self.pooled_frames, self.cropped_rows, carried_frames)

    @property
    def observation_shape(self) -> tuple[int, int, int]:
        """An observation's (stack * channels, height, width)."""
        return (self.stack * self.image_spec.shape[0], self.height, self.width)


def load_protocol(name: str, **overrides: Any) -> Protocol:
    """Load and validate the protocol config `name`. `overrides` replace its fields."""
    if name not in list_config_names("protocol"):
        raise make_unknown_name_error("protocol", name, list_config_names("protocol"))
    values = yaml.safe_load((CONFIGS / "protocol" / f"{name}.yaml").read_bytes())
    return validate(Protocol, values | overrides)


def apply_protocol_rules(name: str, protocol: Protocol) -> Protocol:
    """Return `protocol` with the sticky actions, no-op starts and episode limits of the protocol `name`.

    Observations and frame skip are unchanged, so a policy that was trained under `protocol` still applies.
    """
    source = load_protocol(name)
    rule_names = ("name", "sticky", "min_noops", "max_noops", "max_frames", "one_level")
    return replace(protocol, **{key: getattr(source, key) for key in rule_names})
