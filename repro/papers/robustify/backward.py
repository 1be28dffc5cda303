"""The backward algorithm: Salimans and Chen 2018, arXiv:1812.03381, as extended for Go-Explore's Nature paper.

PPO starts its episodes near the end of a demonstration. When enough of them match its score, the start point moves
earlier, until it reaches reset. With R the demonstration's return from a state, a few environments add self-imitation:

    L_SIL = -ln pi(a | s) max(0, R - V_old(s)) + 0.01 * 0.5 max(0, R - V(s))^2 - 1e-5 entropy,     L = L_PPO + 0.1 L_SIL

Where paper and official code differ, this follows the code. Departures from the code:
- The termination rules are checked after each step of four frames, not after each frame.
- Images are resized by area, not bilinearly, and max-pool two frames in every game.
- L_SIL is a mean over the rollout. The code's mean also covers the burn-in steps, which it thus imitates twice.
- All replays start near the earliest start point, not that of their own GPU's last environment.
- The first update of a run has no burn-in, because no steps precede it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from annotated_types import Le
from torch import Tensor
from torch.nn import functional

from repro.components import Component, Components, Requirement
from repro.demonstrations.trace import DemonstrationTrace
from repro.envs.env import Env
from repro.learners.assembly import TrainerInputs
from repro.learners.objective import Minibatch, Objective, compute_actor_critic_loss
from repro.learners.on_policy import OnPolicyLearner
from repro.learners.policy import Policy, PolicyOutput
from repro.learners.rollout import RolloutBuffer
from repro.learners.settings import OnPolicySettings
from repro.learners.trainer import Trainer, compose_trainer
from repro.nn.categorical import compute_entropy, gather_log_probs, scale_logits
from repro.nn.descent import Metrics
from repro.papers.robustify.backward_curriculum import BackwardCurriculum, BackwardInputs
from repro.papers.robustify.burn_in import BurnInBuffer
from repro.papers.robustify.settings import RobustifySettings
from repro.validation import Fraction, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

if TYPE_CHECKING:
    from repro.runs.settings import TrainSettings


@dataclass(frozen=True)
class ImitationSettings:
    """The `backward.imitation.*` settings, with defaults in configs/paper/robustify.yaml."""

    game_share: Fraction
    weight: NonNegativeFloat
    value_weight: NonNegativeFloat
    entropy_weight: NonNegativeFloat
    from_reset_share: Fraction


@dataclass(frozen=True)
class BackwardSettings(RobustifySettings):
    """The `backward.*` settings, with defaults in configs/paper/robustify.yaml."""

    window_frames: PositiveInt
    success_threshold: Fraction
    update_steps: PositiveInt
    window_start_probability: Fraction
    lag_frames: PositiveInt
    score_deficit: NonNegativeInt
    extra_frames_exponent: Annotated[NonNegativeFloat, Le(40)]
    hot_frames: NonNegativeInt
    virtual_demonstration: bool
    mean_return: PositiveFloat
    burn_in_steps: NonNegativeInt
    imitation: ImitationSettings

    def find_unused(self, run: "TrainSettings") -> Iterator[tuple[str, str, Any]]:
        rollout_steps = run.learner.rollout_steps
        if not run.policy.recurrent:
            yield "backward.burn_in_steps", f"policy={run.policy.name} is not recurrent", 0
        elif self.burn_in_steps >= rollout_steps:
            reason = f"burn-in is limited to learner.rollout_steps={rollout_steps}"
            yield "backward.burn_in_steps", reason, rollout_steps
        if not self.imitation.game_share:
            for name in ("weight", "value_weight", "entropy_weight", "from_reset_share"):
                yield f"backward.imitation.{name}", "backward.imitation.game_share=0 disables imitation", 0
        elif not self.imitation.weight:
            for name in ("value_weight", "entropy_weight"):
                yield f"backward.imitation.{name}", "backward.imitation.weight=0 multiplies it", 0

    def build_trainer(self, inputs: TrainerInputs) -> Trainer:
        """Return PPO with the backward curriculum and the self-imitation loss."""
        (stream,), settings, policy = inputs.streams.values(), inputs.learner, inputs.policy
        replay_emulator = inputs.open_headless_emulator(1)
        traces = [DemonstrationTrace(demonstration, replay_emulator) for demonstration in inputs.demonstrations]
        curriculum = BackwardCurriculum(
            inputs.emulator, inputs.protocol.skip, self, traces, stream.discount, inputs.seed
        )
        envs = [Env(inputs.emulator, inputs.protocol, inputs.accelerator.device, curriculum)]
        rollout = RolloutBuffer(envs, policy, settings.rollout_steps, stream_count=1)
        objective = BackwardObjective(settings, policy, rollout, self)
        learner = OnPolicyLearner(settings, inputs.streams, policy, rollout, inputs.accelerator, objective)
        return compose_trainer(envs, learner, inputs.seed)


class BackwardObjective(Objective[BackwardInputs]):
    """L_PPO on the policy's own steps and L_SIL on the replayed ones, after a burn-in of the recurrent state."""

    def __init__(
        self, settings: OnPolicySettings, policy: Policy, rollout: RolloutBuffer, backward: BackwardSettings
    ) -> None:
        super().__init__(settings, policy)
        self._imitation = backward.imitation
        self._burn_in_steps = min(backward.burn_in_steps, settings.rollout_steps) if policy.hidden_size else 0
        self._burn_in = BurnInBuffer(rollout, self._burn_in_steps)

    def forward_policy(
        self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor, aux_inputs: BackwardInputs
    ) -> PolicyOutput:
        log_probs, values, hidden_state = self.policy(observations, hidden_state, episode_starts)
        return scale_logits(log_probs, aux_inputs.logit_scale[..., None]), values, hidden_state

    def compute_loss(self, batch: Minibatch[BackwardInputs]) -> tuple[Tensor, Metrics]:
        aux, old, imitation = batch.aux_inputs, batch.experience, self._imitation
        hidden_state = batch.hidden_state
        if self._burn_in_steps:
            hidden_state = self._burn_in.recompute_hidden_state(self.policy, batch.first_indices, hidden_state)
        log_probs, values, _ = self.forward_policy(batch.observations, hidden_state, batch.episode_starts, aux)
        ppo_loss, metrics = compute_actor_critic_loss(self.settings, log_probs, values, old, aux.is_on_policy)
        terms = -gather_log_probs(log_probs, aux.demo_action) * (aux.demo_return - old.values[..., 0]).relu()
        terms += imitation.value_weight * 0.5 * (aux.demo_return - values[..., 0]).relu().square()
        sil_loss = ((terms - imitation.entropy_weight * compute_entropy(log_probs)) * aux.imitation_weight).mean()
        # The official means include the burn-in steps, which are masked to 0 in PPO's terms but not in the imitation's.
        ppo_scale = self.settings.rollout_steps / (self.settings.rollout_steps + self._burn_in_steps)
        return ppo_scale * ppo_loss + imitation.weight * sil_loss, metrics | {"imitation_per_step": sil_loss}

    def normalize_advantages(self, advantages: Tensor) -> Tensor:
        """In the official code the burn-in steps count toward the mean and standard deviation, as zeros."""
        padded = functional.pad(advantages, (0, self._burn_in_steps))
        return super().normalize_advantages(padded)[:, : advantages.shape[1]]

    def finish_rollout(self) -> None:
        self._burn_in.store_rollout()

    def get_components(self) -> Components:
        return {"burn_in": Component(self._burn_in, Requirement.EPISODE_HISTORY)}
