"""`recipe=fast`: our own method for turning a demonstration into a robust policy on one host. It is in no paper.

A teacher that reads RAM trains by PPO, rewarded for each waypoint of progress toward the goal. A student that sees only
pixels runs the same curriculum, and learns on the states that it visits itself:

    L = KL(teacher || student) + a L_PPO + b L_probe

L_PPO, whose critic is the teacher, makes the student cautious where its perception is less exact than the teacher's.
L_probe trains a linear probe on the student's features to predict the teacher's inputs, which teaches perception
faster than one action per step would.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from repro.components import Component, Components, Requirement
from repro.demonstrations.trace import DemonstrationTrace
from repro.emulators.games import get_family
from repro.envs.env import Env
from repro.errors import SettingError
from repro.learners.assembly import TrainerInputs
from repro.learners.objective import Minibatch, Objective, compute_actor_critic_loss
from repro.learners.on_policy import OnPolicyLearner
from repro.learners.policy import PolicyOutput
from repro.learners.rollout import RolloutBuffer
from repro.learners.settings import OnPolicySettings
from repro.learners.trainer import Iteration, Trainer, compose_trainer
from repro.nn.categorical import compute_kl_divergence
from repro.nn.descent import Metrics
from repro.nn.layers import Linear
from repro.papers.robustify.policies import StudentPolicy
from repro.papers.robustify.privileged_features import FEATURE_SPECS
from repro.papers.robustify.settings import RobustifySettings
from repro.papers.robustify.start_states import FailureBuffer, StartStatePool
from repro.papers.robustify.teacher import Teacher, TeacherObjective
from repro.papers.robustify.waypoint_curriculum import PrivilegedInputs, WaypointCurriculum, WaypointSettings
from repro.papers.robustify.waypoints import WaypointGraph
from repro.validation import NonNegativeFloat, PositiveInt, RepeatCount, Width

if TYPE_CHECKING:
    from repro.runs.settings import TrainSettings

MIN_LEARNING_RATE_FRACTION = 0.04
"""Both learning rates decay to this fraction, the student's linearly and the teacher's quadratically."""
_TEACHER_STEP_BYTES = 1000
"""Approximate: the teacher's features and a copy of RAM."""


@dataclass(frozen=True)
class DistillationSettings(RobustifySettings):
    """The `fast.*` settings, with defaults in configs/recipe/fast.yaml."""

    reinforcement_weight: NonNegativeFloat
    facts_weight: NonNegativeFloat
    """The coefficient of L_probe."""
    decay_frames: PositiveInt
    teacher_rollouts: RepeatCount
    teacher_width: Width
    teacher: OnPolicySettings
    practice: WaypointSettings

    def validate_run(self, run: "TrainSettings") -> None:
        if run.paper.name != "robustify":
            raise SettingError("recipe=fast exists only for paper=robustify.")
        super().validate_run(run)
        if get_family(run.env) not in FEATURE_SPECS:
            raise SettingError(f"recipe=fast supports only {', '.join(FEATURE_SPECS)}. Use recipe=paper.")
        if run.policy.name != "student":
            raise SettingError("recipe=fast trains only policy=student.")

    def find_unused(self, run: "TrainSettings") -> Iterator[tuple[str, str, Any]]:
        reason = "the critic of recipe=fast is the teacher, whose settings are under fast.teacher"
        yield from (("learner.value_weight", reason, 0), ("learner.clip_values", reason, False))
        if not self.reinforcement_weight:
            for name in ("clip_range", "gae_lambda", "entropy_weight", "normalize_advantages", "end_at_life_loss"):
                yield f"learner.{name}", "fast.reinforcement_weight=0 disables the student's PPO loss", ...

    def get_auxiliary_learners(self) -> dict[str, OnPolicySettings]:
        return {"fast.teacher": self.teacher}

    def estimate_buffer_sizes(self, num_envs: int) -> dict[str, float]:
        steps = self.teacher.rollout_steps
        return {f"fast.teacher.rollout_steps={steps}": steps * num_envs * _TEACHER_STEP_BYTES}

    def check_compatibility(self, num_envs: int) -> None:
        """Apply the checks of the student's learner to the teacher's."""
        if self.teacher.at_time_limit == "bootstrap":
            raise SettingError("paper=robustify takes no fast.teacher.at_time_limit=bootstrap.")
        try:
            self.teacher.check_compatibility(num_envs, recurrent=False, stack=1)
        except SettingError as error:
            raise SettingError(str(error).replace("learner.", "fast.teacher.")) from None

    def build_trainer(self, inputs: TrainerInputs) -> Trainer:
        """Return the student's and the teacher's trainers, on the waypoints of the highest-scoring demonstration."""
        student, accelerator, skip = inputs.policy, inputs.accelerator, inputs.protocol.skip
        assert isinstance(student, StudentPolicy)
        demonstration = max(inputs.demonstrations, key=lambda each: each.score)
        trace = DemonstrationTrace(demonstration, inputs.open_headless_emulator(1))
        graph = WaypointGraph(trace, skip, self.practice.prune_route, self.practice.coarse_cell)
        start_states = StartStatePool(graph, self.practice.states_per_waypoint, skip)
        failures = FailureBuffer(start_states)
        emulators = {"student": inputs.emulator, "teacher": inputs.open_headless_emulator(inputs.emulator.num_envs)}
        curricula = [
            WaypointCurriculum(name, emulator, self.practice, graph, start_states, failures, inputs.seed + index)
            for index, (name, emulator) in enumerate(emulators.items())
        ]
        student_env, teacher_env = (
            Env(emulator, inputs.protocol, accelerator.device, curriculum)
            for emulator, curriculum in zip(emulators.values(), curricula, strict=True)
        )
        feature_count, num_actions = teacher_env.get_aux_inputs()[0].shape[1], inputs.emulator.num_actions
        teacher = Teacher(graph, feature_count, num_actions, self.teacher_width, accelerator.trunk_dtype)
        student_objective = DistillationObjective(inputs.learner, student, teacher.to(accelerator.device), self)

        def build_on_policy_trainer(env: Env, objective: Objective, seed: int) -> Trainer:
            settings, policy = objective.settings, objective.policy
            rollout = RolloutBuffer([env], policy, settings.rollout_steps, stream_count=1)
            learner = OnPolicyLearner(settings, inputs.streams, policy, rollout, accelerator, objective)
            return compose_trainer([env], learner, seed)

        teacher_trainer = build_on_policy_trainer(teacher_env, TeacherObjective(self.teacher, teacher), inputs.seed ^ 1)
        student_trainer = build_on_policy_trainer(student_env, student_objective, inputs.seed)
        shared = {"games_starts": Component(start_states, Requirement.EPISODES)}
        if self.practice.retry_probability:
            shared["games_failures"] = Component(failures, Requirement.EPISODES)
        return DistillationTrainer(self, student_trainer, teacher_trainer, curricula, shared)


class DistillationObjective(Objective[PrivilegedInputs]):
    """The student's loss L. `teacher` supplies the target distribution and the values, and is not trained by it."""

    policy: StudentPolicy

    def __init__(
        self, settings: OnPolicySettings, student: StudentPolicy, teacher: Teacher, distillation: DistillationSettings
    ) -> None:
        super().__init__(settings, student)
        self._teacher, self._distillation = teacher, distillation
        target_count = teacher.first.in_features + teacher.sections.num_embeddings
        self._probe = Linear(student.feature_count, target_count, gain=0.1).to(teacher.codes.device)
        self.trainable = nn.ModuleDict({"policy": student, "probe": self._probe})

    def forward_policy(
        self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor, aux_inputs: PrivilegedInputs
    ) -> PolicyOutput:
        log_probs, _, hidden_state = self.policy(observations, hidden_state, episode_starts)
        return log_probs, self._forward_teacher(aux_inputs.features)[1], hidden_state

    def compute_loss(self, batch: Minibatch[PrivilegedInputs]) -> tuple[Tensor, Metrics]:
        weights, privileged = self._distillation, batch.aux_inputs.features
        features, _ = self.policy.encode_observations(batch.observations, batch.hidden_state, batch.episode_starts)
        log_probs = self.policy.apply_heads(features)[0]
        teacher_log_probs, values, _ = self._forward_teacher(privileged)
        ppo_loss, metrics = compute_actor_critic_loss(self.settings, log_probs, values, batch.experience)
        divergence = compute_kl_divergence(teacher_log_probs, log_probs).mean()
        codes = self._teacher.encode_bytes(privileged)
        predicted_codes, section_logits = self._probe(features).float().tensor_split([codes.shape[-1]], -1)
        probe_loss = 0.5 * (predicted_codes - codes).square().sum(-1).mean() / privileged.shape[-1]
        probe_loss += 0.1 * functional.cross_entropy(section_logits.flatten(0, 1), privileged[..., 1].flatten())
        loss = divergence + weights.reinforcement_weight * ppo_loss + weights.facts_weight * probe_loss
        return loss, metrics | {"teacher_divergence_nats": divergence, "facts_per_step": probe_loss}

    def get_components(self) -> Components:
        return {"probe": Component(self._probe)}

    @torch.no_grad()
    def _forward_teacher(self, privileged: Tensor) -> PolicyOutput:
        return self._teacher(privileged, None, None)


class DistillationTrainer(Trainer):
    """The `student`'s trainer, which runs iterations of the `teacher`'s before each of its own. All frames count.

    `curricula` are the student's and the teacher's, and `shared_components` are the start states of both.
    """

    def __init__(
        self,
        settings: DistillationSettings,
        student: Trainer,
        teacher: Trainer,
        curricula: Sequence[WaypointCurriculum],
        shared_components: Components,
    ) -> None:
        super().__init__(student.collector, None, student.reward_mixer, student.learner, student.generator)
        self.teacher, self._settings = teacher, settings
        self._waypoint_curricula, self._shared_components = curricula, shared_components

    def run_iteration(self, frame_count: int) -> Iteration:
        decay_end, student_start = self._settings.decay_frames, self.learner.settings.policy_start_frames
        remaining = max(decay_end - frame_count, 0)
        fractions = {self.teacher: (remaining / decay_end) ** 2, self: remaining / max(decay_end - student_start, 1)}
        for trainer, fraction in fractions.items():
            trainer.learner.descent.scale_learning_rate(max(fraction, MIN_LEARNING_RATE_FRACTION))
        iterations = [self.teacher.run_iteration(frame_count) for _ in range(self._settings.teacher_rollouts)]
        metrics = {f"teacher_{name}": value for name, value in iterations[-1].metrics.items()}
        trajectories = None
        if frame_count >= student_start:
            iterations.append(super().run_iteration(frame_count))
            metrics, trajectories = metrics | iterations[-1].metrics, iterations[-1].trajectories
        for curriculum in self._waypoint_curricula:
            failure_rate = float(curriculum.statistics.failure_rates[1:].mean())
            metrics[f"practice/{curriculum.name}_failure_fraction"] = failure_rate
        metrics["practice/teacher_score_points"] = self.get_metrics()["teacher_score_mean"]
        seconds = sum((Counter(iteration.seconds) for iteration in iterations), Counter[str]())
        return Iteration(sum(iteration.frames for iteration in iterations), trajectories, metrics, dict(seconds))

    def compute_diagnostics(self) -> dict[str, float | None]:
        teacher_diagnostics = {f"teacher_{name}": value for name, value in self.teacher.compute_diagnostics().items()}
        return teacher_diagnostics | super().compute_diagnostics()

    def reset_envs(self) -> None:
        self.teacher.reset_envs()
        super().reset_envs()

    def get_metrics(self) -> dict[str, float]:
        return {"teacher_score_mean": float(self._waypoint_curricula[1].statistics.scores.mean())}

    def get_components(self) -> Components:
        components = super().get_components() | self._shared_components
        for name, component in self.teacher.get_components().items():
            # The components of the teacher's curriculum already have the suffix.
            components[name.removesuffix("_teacher") + "_teacher"] = component
        return components
