"""The settings of PPO (Schulman et al. 2017) and A2C (Mnih et al. 2016), which otherwise differ only in their loss."""

from dataclasses import dataclass
from typing import Literal

from repro.errors import SettingError
from repro.nn.optimizer import OptimizerSettings
from repro.validation import Fraction, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, RepeatCount


@dataclass(frozen=True)
class OnPolicySettings:
    """The `learner.*` settings of `learner=ppo` and `learner=a2c`."""

    name: Literal["ppo", "a2c"]
    rollout_steps: PositiveInt
    epochs: RepeatCount
    minibatches: PositiveInt
    shuffle: bool | Literal["games"]
    """A minibatch is random steps (true), a fixed block of environments (false) or random environments (games)."""
    gae_lambda: Fraction
    clip_range: PositiveFloat | None
    clip_values: bool
    """Whether PPO also clips the change of the value estimate to `clip_range`."""
    entropy_weight: NonNegativeFloat
    value_weight: NonNegativeFloat
    normalize_advantages: bool | Literal["rollout"]
    """Per minibatch (true), not at all (false) or once over the rollout."""
    clip_rewards: bool
    end_at_life_loss: bool
    at_time_limit: Literal["end", "bootstrap", "ignore"]
    """At a truncation, the return ends, or bootstraps from the final observation, or the step's advantage is 0."""
    policy_start_frames: NonNegativeInt
    optimizer: OptimizerSettings

    def __post_init__(self) -> None:
        if (self.clip_range is None) != (self.name == "a2c"):
            raise SettingError(f"learner.clip_range={self.clip_range}: PPO requires a value, and A2C requires null.")

    def check_compatibility(self, num_envs: int, recurrent: bool, stack: int) -> None:
        """Raise unless a rollout of `num_envs` environments divides into minibatches that suit the policy."""
        if self.shuffle is True and recurrent:
            raise SettingError("learner.shuffle=true breaks a recurrent policy's sequences. Use learner.shuffle=games.")
        row_count, unit = (num_envs * self.rollout_steps, "steps") if self.shuffle is True else (num_envs, "sequences")
        if row_count % self.minibatches:
            raise SettingError(
                f"num_envs={num_envs} gives {row_count} {unit}, which do not divide into "
                f"learner.minibatches={self.minibatches}."
            )
