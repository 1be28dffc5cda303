"""The settings that have no effect in combination with others.

An override of one is rejected. A preset or a stored run may hold any value for it, which is not part of the identity of
the experiment.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from repro.learners.dqn import DqnSettings
from repro.learners.settings import OnPolicySettings
from repro.papers.coex.bonus import CoexOracleSettings, CoexSettings
from repro.papers.icm.bonus import IcmSettings
from repro.papers.pixelcnn.bonus import PixelCnnSettings
from repro.papers.rnd.bonus import RndSettings

if TYPE_CHECKING:
    from repro.runs.settings import ExploreSettings, TrainSettings


@dataclass(frozen=True)
class UnusedSetting:
    """A setting, by dotted `name`, and the `reason` why it has no effect."""

    name: str
    reason: str
    effective_value: Any = ...
    """The value that describes what the run does, if there is one. An override to this value is accepted."""


def find_unused_explore_settings(settings: "ExploreSettings") -> Iterator[UnusedSetting]:
    """Yield the exploration `settings` that have no effect."""
    if settings.cells == "domain":
        reason = "only cells=downscaled is refitted"
        yield UnusedSetting("refit", reason, False)
    elif not settings.refit:
        reason = "the cells are fixed unless refit=true"
    else:
        return
    yield from (UnusedSetting(f"refitting.{name}", reason) for name in asdict(settings.refitting))


def find_unused_train_settings(settings: "TrainSettings") -> Iterator[UnusedSetting]:
    """Yield the training `settings` that have no effect."""
    for name in ("num_envs", "fewest_envs"):
        yield UnusedSetting(f"paper.{name}", "it is only a default for num_envs=", settings.num_envs)
    if settings.protocol.stack == 1:
        yield UnusedSetting("protocol.fill_stack", "protocol.stack=1 leaves no older image to fill")
    yield from _find_in_warmup(settings)
    yield from _find_in_streams(settings)
    yield from _find_in_bonus(settings)
    if isinstance(settings.learner, DqnSettings):
        yield from _find_in_dqn(settings, settings.learner)
    else:
        yield from _find_in_actor_critic(settings, settings.learner)
    if settings.curriculum:
        yield from (UnusedSetting(*fields) for fields in settings.curriculum.find_unused(settings))


def _find_in_warmup(settings: "TrainSettings") -> Iterator[UnusedSetting]:
    if not settings.supports_warmup:
        reason = f"paper={settings.paper.name} with policy={settings.policy.name} has no warm-up"
        yield from (UnusedSetting("warmup_steps", reason, 0), UnusedSetting("warmup_games", reason, None))
    elif not settings.warmup_steps:
        yield UnusedSetting("warmup_games", "warmup_steps=0 disables the warm-up", None)


def _find_in_streams(settings: "TrainSettings") -> Iterator[UnusedSetting]:
    for name, stream in settings.streams.items():
        weights = {source: weight for source, weight in (("game", stream.game), ("bonus", stream.bonus)) if weight}
        if not weights:
            reason = f"streams.{name} has game=0 and bonus=0"
            yield from (UnusedSetting(f"streams.{name}.{field}", reason, None) for field in ("clip", "divide_by"))
        elif stream.divide_by and not stream.clip and len(weights) == 1 and min(weights.values()) > 0:
            reason = f"divide_by={stream.divide_by} cancels the scale of the stream's only reward; set its weight"
            yield UnusedSetting(f"streams.{name}.{min(weights)}", reason, 1)
    if not any(stream.game for stream in settings.streams.values()):
        for prefix in ("learner", *_get_auxiliary_learners(settings)):
            yield UnusedSetting(f"{prefix}.clip_rewards", "it clips the extrinsic reward, and every stream has game=0")


def _find_in_bonus(settings: "TrainSettings") -> Iterator[UnusedSetting]:
    bonus = settings.bonus
    if isinstance(bonus, CoexOracleSettings) and not {"x", "y"} & set(bonus.key):
        yield UnusedSetting("bonus.grid", "bonus.key has neither x nor y")
    if isinstance(bonus, CoexSettings | IcmSettings) and _count_minibatch_sequences(settings) == 1:
        yield UnusedSetting("bonus.keep_probability", "it keeps whole sequences, and a minibatch has only one", 1)
    sample_count = settings.num_envs * settings.learner.rollout_steps
    if isinstance(bonus, PixelCnnSettings) and bonus.batch >= sample_count:
        yield UnusedSetting("bonus.batch", f"a batch is limited to a rollout's {sample_count} steps", sample_count)


def _count_minibatch_sequences(settings: "TrainSettings") -> int:
    learner = settings.learner
    if isinstance(learner, DqnSettings):
        return settings.num_envs
    return settings.num_envs * (learner.rollout_steps if learner.shuffle is True else 1) // learner.minibatches


def _find_in_dqn(settings: "TrainSettings", learner: DqnSettings) -> Iterator[UnusedSetting]:
    discount = next(iter(settings.streams.values())).discount
    for index, (name, stream) in enumerate(settings.streams.items()):
        yield UnusedSetting(f"streams.{name}.episodic", "every return of learner=dqn ends with its episode", True)
        normalizes_rnd = isinstance(settings.bonus, RndSettings) and settings.bonus.discount == stream.discount
        if index and not stream.divide_by and not normalizes_rnd:
            reason = "learner=dqn has one Q function, with the discount of the first stream"
            yield UnusedSetting(f"streams.{name}.discount", reason, discount)
    if learner.monte_carlo_weight == 1:
        reason = "learner.monte_carlo_weight=1 leaves no bootstrapped target"
        yield UnusedSetting("learner.double", reason, False)
        yield UnusedSetting("learner.steps_per_target_copy", reason)


def _find_in_actor_critic(settings: "TrainSettings", learner: OnPolicySettings) -> Iterator[UnusedSetting]:
    learners = {"learner": learner} | _get_auxiliary_learners(settings)
    for prefix, component in learners.items():
        if component.name == "a2c":
            yield UnusedSetting(f"{prefix}.clip_values", "A2C has no clip_range", False)
        if not any(stream.episodic for stream in settings.streams.values()):
            reason = "every stream has episodic=false, so no return ends"
            yield UnusedSetting(f"{prefix}.end_at_life_loss", reason, False)
            yield UnusedSetting(f"{prefix}.at_time_limit", reason)
    (name, stream), *other_streams = settings.streams.items()
    if (
        not other_streams
        and stream.weight > 0
        and all(component.normalize_advantages for component in learners.values())
    ):
        reason = "learner.normalize_advantages cancels the weight of the only stream"
        yield UnusedSetting(f"streams.{name}.weight", reason, 1)


def _get_auxiliary_learners(settings: "TrainSettings") -> dict[str, OnPolicySettings]:
    return settings.curriculum.get_auxiliary_learners() if settings.curriculum else {}
