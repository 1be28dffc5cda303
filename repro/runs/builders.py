"""From settings to a `Trainer`: its emulators, networks, bonus and learner."""

from collections.abc import Sequence
from contextlib import ExitStack

import torch

from repro.bonuses.base import Bonus
from repro.demonstrations.demonstration import Demonstration
from repro.distributed import DistributedContext, get_distributed_context
from repro.emulators.backends import count_usable_cores, make_emulator
from repro.emulators.base import VectorEmulator
from repro.emulators.games import MARIO, get_family
from repro.emulators.image import ImageSpec
from repro.envs.env import Env
from repro.envs.rng import spawn_seeds
from repro.envs.spaces import Spaces
from repro.errors import SettingError
from repro.learners.assembly import TrainerInputs
from repro.learners.cores import Gru, Lstm
from repro.learners.dqn import DqnLearner, DqnSettings, EpsilonGreedy
from repro.learners.learner import Learner
from repro.learners.on_policy import OnPolicyLearner
from repro.learners.policy import Policy
from repro.learners.rollout import RolloutBuffer
from repro.learners.settings import OnPolicySettings
from repro.learners.trainer import Trainer, compose_trainer
from repro.nn.accelerator import Accelerator
from repro.nn.deduplication.switch import set_deduplication
from repro.papers.registry import POLICY_CLASSES
from repro.runs import memory
from repro.runs.settings import TrainSettings
from repro.threads import configure_threads, get_num_threads


def build_trainer(
    settings: TrainSettings,
    accelerator: Accelerator,
    backend: str,
    demonstrations: Sequence[Demonstration],
    resources: ExitStack,
) -> Trainer:
    """Return the trainer of a run, on emulators of `backend` that close with `resources`."""
    distributed, protocol = get_distributed_context(), settings.protocol

    def open_emulator(num_envs: int, spec: ImageSpec | None = None) -> VectorEmulator:
        core_count = _count_cores(settings, distributed)
        return resources.enter_context(make_emulator(settings.env, num_envs, spec, backend, core_count))

    local_envs = torch.arange(settings.num_envs // distributed.world_size)
    groups = local_envs.tensor_split(min(_choose_group_count(settings, accelerator), len(local_envs)))
    emulators = [open_emulator(len(group), protocol.image_spec) for group in groups]
    spaces = Spaces.from_protocol(protocol, emulators[0].num_actions, settings.env)
    weights_seed, seed = spawn_seeds(settings.seed, 2).tolist()
    with torch.random.fork_rng(devices=[]), memory.limit_parameter_memory():
        torch.default_generator.manual_seed(weights_seed)
        policy, bonus = make_policy(settings, spaces, accelerator), make_bonus(settings, spaces, accelerator)
        if settings.curriculum and isinstance(settings.learner, OnPolicySettings):
            inputs = settings.learner, settings.streams, protocol, policy, accelerator, seed, emulators[0]
            return settings.curriculum.build_trainer(TrainerInputs(*inputs, open_emulator, demonstrations))
    envs = [Env(emulator, protocol, accelerator.device) for emulator in emulators]
    rollout = RolloutBuffer(envs, policy, settings.learner.rollout_steps, len(settings.streams))
    return compose_trainer(envs, make_learner(settings, policy, rollout, accelerator), seed, bonus)


def make_accelerator(settings: TrainSettings) -> Accelerator:
    """Select the device, check that the run fits in memory, and configure this process's threads."""
    distributed = DistributedContext.from_environment()
    if distributed.world_size > 1 and settings.curriculum:
        raise SettingError(f"paper={settings.paper.name} runs in one process. Start it without torchrun.")
    if settings.num_envs % distributed.world_size:
        raise SettingError(
            f"num_envs={settings.num_envs} is the total, and does not divide among {distributed.world_size} processes."
        )
    accelerator = Accelerator.from_settings(
        settings.device, settings.precision, settings.compile, settings.cuda_graphs, distributed
    )
    core_count = _count_cores(settings, distributed)
    memory.require_training_memory(settings, accelerator.device, distributed, core_count)
    configure_threads(core_count if accelerator.device.type == "cpu" else 1, 1 if accelerator.compile else 4)
    return accelerator


def make_policy(settings: TrainSettings, spaces: Spaces, accelerator: Accelerator) -> Policy:
    """Return the policy network on the accelerator's device. For DQN, its value heads are the action values."""
    learner = settings.learner
    value_count = spaces.num_actions if isinstance(learner, DqnSettings) else len(settings.streams)
    policy = POLICY_CLASSES[settings.policy.name](settings.policy, spaces, value_count, accelerator.trunk_dtype)
    if isinstance(learner, DqnSettings):
        policy = EpsilonGreedy(policy, learner.test_epsilon)
    for core in policy.modules():
        if accelerator.compile and isinstance(core, Gru | Lstm):
            # Unrolled over a whole rollout, it would take minutes to compile.
            core.forward = torch.compiler.disable(core.forward)  # type: ignore[method-assign]
            if isinstance(core, Gru) and accelerator.device.type == "cuda":
                core.use_fused_kernels()
    set_deduplication(policy, settings.deduplicate)
    return policy.to(accelerator.device)


def make_bonus(settings: TrainSettings, spaces: Spaces, accelerator: Accelerator) -> Bonus | None:
    """Return the run's bonus, or None with `bonus=none`."""
    if not settings.bonus:
        return None
    bonus = settings.bonus.build(spaces, settings.num_envs, accelerator)
    set_deduplication(bonus, settings.deduplicate)
    return bonus


def make_learner(settings: TrainSettings, policy: Policy, rollout: RolloutBuffer, accelerator: Accelerator) -> Learner:
    """Return the update rule that `settings.learner` names."""
    if isinstance(settings.learner, DqnSettings):
        return DqnLearner(settings.learner, settings.streams, policy, rollout, accelerator)
    return OnPolicyLearner(settings.learner, settings.streams, policy, rollout, accelerator)


def _choose_group_count(settings: TrainSettings, accelerator: Accelerator) -> int:
    """Two groups overlap acting with emulation, which gains on a GPU, or where emulation is as slow as Mario's."""
    if settings.curriculum:
        return 1
    is_emulation_bound = get_family(settings.env) == MARIO and settings.num_envs >= 32 and get_num_threads() > 1
    return settings.groups or (2 if accelerator.device.type == "cuda" or is_emulation_bound else 1)


def _count_cores(settings: TrainSettings, distributed: DistributedContext) -> int:
    return settings.threads or max(count_usable_cores() // distributed.local_world_size, 1)
