"""Short episodes along a waypoint graph, which start most often where they fail most often."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from repro.arrays import BoolArray, Int64Array, Uint8Array
from repro.components import Component, Components
from repro.demonstrations.trace import restore_envs
from repro.emulators.base import VectorEmulator
from repro.envs.curriculum import Curriculum, EpisodeStart
from repro.envs.rng import CheckpointableGenerator
from repro.envs.step_result import StepResult
from repro.papers.robustify.start_states import CurriculumStatistics, FailureBuffer, StartStatePool
from repro.papers.robustify.waypoints import HAZARD_PHASE_COUNT, WaypointGraph
from repro.validation import Fraction, NonNegativeFloat, PositiveFloat, PositiveInt

NO_DISTANCE, RETRY = -1, -2
MAX_REWARDED_WAYPOINTS = 4
"""Per step. A fall can pass many waypoints, and must not be rewarded as a shortcut."""
CONFIRMATION_WAYPOINTS = 6
"""A state becomes a start state only after its episode has advanced this much further, which shows it is viable."""
RETRY_WAYPOINTS = 2 * CONFIRMATION_WAYPOINTS
"""The span of a retry, which starts fewer than CONFIRMATION_WAYPOINTS before a failure."""
GOAL_PROGRESS = 50
"""The progress credited for the goal, in waypoints: about the discounted value of a state far from the goal."""
REGRESSION_FACTOR = 1.5
"""The penalty for a step backward exceeds the reward for a step forward, so that a policy waits by standing still."""
MAX_HAZARD_AGE_STEPS = 12
"""The cap on the teacher's input that counts the steps since a hazard visibly changed phase."""
FULL_EPISODE_TIMEOUT_FACTOR = 3
FAILURE_RATE_DECAY, MIN_START_WEIGHT = 0.75, 0.03


@dataclass(frozen=True)
class WaypointSettings:
    """The `fast.practice.*` settings, with defaults in configs/recipe/fast.yaml."""

    waypoint_reward: PositiveFloat
    point_reward: NonNegativeFloat
    failure_penalty: NonNegativeFloat
    span_waypoints: PositiveInt
    patience_steps: PositiveInt
    """The stall timeout."""
    whole_game_share: Fraction
    respawn_probability: Fraction
    retry_probability: Fraction
    phase_shift_probability: Fraction
    prune_route: bool
    coarse_cell: tuple[PositiveInt, PositiveInt] | None
    states_per_waypoint: PositiveInt


class PrivilegedInputs(NamedTuple):
    """The auxiliary inputs of the teacher and of the student's loss."""

    features: Tensor
    """int64 [N, count], from `WaypointGraph.compute_features`."""


class WaypointCurriculum(Curriculum):
    """Rewards progress along `graph`, and ends an episode that stalls, leaves the graph or reaches its goal.

    The first few environments run full episodes from reset. The others start from `start_states` and aim
    `span_waypoints` ahead, or retry a state from `failures`. Several curricula may share those two, and `name`
    distinguishes their checkpoint components.
    """

    def __init__(
        self,
        name: str,
        emulator: VectorEmulator,
        settings: WaypointSettings,
        graph: WaypointGraph,
        start_states: StartStatePool,
        failures: FailureBuffer,
        seed: int,
    ) -> None:
        self.name, self._emulator, self._settings = name, emulator, settings
        self._graph, self._start_states, self._failures = graph, start_states, failures
        self._num_envs = num_envs = emulator.num_envs
        self._is_full_episode: BoolArray = np.arange(num_envs) < max(1, round(settings.whole_game_share * num_envs))
        self._generator = CheckpointableGenerator(seed)
        self.statistics = CurriculumStatistics(graph.length, int(self._is_full_episode.sum()))
        self._ram = emulator.buffers.ram.numpy()
        self._waypoint = np.zeros(num_envs, np.int64)
        self._start_distance, self._goal_distance, self._min_distance = np.zeros((3, num_envs), np.int64)
        """`_start_distance` is RETRY in a retry, and NO_DISTANCE in a full episode or after the recorded outcome."""
        self._stalled_steps, self._is_respawning = np.zeros(num_envs, np.int64), np.zeros(num_envs, bool)
        self._hazard_key, self._hazard_age = np.zeros((2, num_envs), np.int64)
        self._item_distance = np.zeros(num_envs)
        # A snapshot that may become a start state, with its distance, its age in steps and the next step's actions.
        self._candidate = np.zeros((num_envs, start_states.states.shape[2]), np.uint8)
        self._candidate_distance, self._candidate_age = np.zeros((2, num_envs), np.int64)
        self._candidate_actions = np.zeros((num_envs, start_states.frame_actions.shape[2]), np.int64)

    def start_episodes(self, env_mask: BoolArray, noops: Tensor) -> EpisodeStart:
        graph = self._graph
        if (env_mask & self._is_full_episode).any():
            self._emulator.reset(torch.from_numpy(env_mask & self._is_full_episode), noops)
        restored = np.flatnonzero(env_mask & ~self._is_full_episode)
        states, frame_actions, distances, is_retry = self._sample_start_states(len(restored))
        frame_actions = self._shift_phase(frame_actions)
        restore_envs(self._emulator, restored, states, frame_actions)
        last_action = np.zeros(self._num_envs, np.int64)
        last_action[restored] = frame_actions[:, -1]

        self._start_distance[env_mask], self._goal_distance[env_mask] = NO_DISTANCE, 0
        self._start_distance[restored] = np.where(is_retry, RETRY, distances)
        spans = np.where(is_retry, RETRY_WAYPOINTS, self._settings.span_waypoints)
        self._goal_distance[restored] = np.maximum(distances - spans, 0)
        located = graph.locate_waypoints(self._ram[restored])[0]
        self._waypoint[env_mask] = graph.first_waypoint
        is_near = (located >= 0) & (np.abs(graph.distances[located] - distances) <= MAX_REWARDED_WAYPOINTS)
        self._waypoint[restored] = np.where(is_near, located, graph.last_waypoint_at[distances])
        self._min_distance[env_mask] = graph.distances[self._waypoint[env_mask]]
        self._hazard_key[env_mask] = graph.compute_hazard_key(self._ram[env_mask])
        self._hazard_age[env_mask], self._candidate_distance[env_mask] = MAX_HAZARD_AGE_STEPS, NO_DISTANCE
        self._stalled_steps[env_mask], self._is_respawning[env_mask] = 0, False
        return EpisodeStart(last_action=last_action)

    def preprocess_actions(self, frame_actions: Int64Array, episode_frames: Int64Array) -> Int64Array:
        is_new = self._candidate_age == 0
        self._candidate_actions[is_new] = frame_actions[is_new]
        self._candidate_age += 1
        self._item_distance = self._graph.compute_item_distance(self._ram, self._waypoint)
        return frame_actions

    def postprocess_step(self, step: StepResult, episode_frames: Int64Array) -> StepResult:
        settings, graph, ram, is_full = self._settings, self._graph, self._ram, self._is_full_episode
        life_lost, game_over = step.life_lost.numpy(), step.game_over.numpy()
        located, stages = graph.locate_waypoints(ram)
        hazard_key = graph.compute_hazard_key(ram)
        is_entry = hazard_key // HAZARD_PHASE_COUNT != self._hazard_key // HAZARD_PHASE_COUNT
        located[graph.is_position_stale(is_entry)] = -1
        self._update_hazard_age(hazard_key, is_entry)
        previous_distance = graph.distances[self._waypoint]
        self._waypoint[:] = np.where(located >= 0, located, self._waypoint)
        distance = graph.distances[self._waypoint]
        # The game, not the policy, decides where a new life starts.
        respawned = self._is_respawning & (distance != previous_distance)
        progress = np.where(respawned, 0, np.minimum(previous_distance - distance, MAX_REWARDED_WAYPOINTS))
        advanced = (distance < self._min_distance) | respawned
        self._min_distance[advanced] = distance[advanced]
        self._is_respawning[:] = self._is_respawning & ~respawned | life_lost
        uncontrolled = graph.ram_map.is_uncontrolled(ram)
        stall_exempt = advanced | life_lost | uncontrolled | graph.is_in_timed_room(self._waypoint)
        self._stalled_steps[:] = np.where(stall_exempt, 0, self._stalled_steps + 1)

        arrived = distance <= self._goal_distance
        off_route = (
            (stages < 0) & ~uncontrolled | graph.ram_map.is_exploit_state(ram) | graph.ram_map.is_clock_expired(ram)
        )
        # Without a stall penalty a policy would stop before every hazard, and without a death penalty never wait.
        stalled = self._stalled_steps >= settings.patience_steps * np.where(is_full, FULL_EPISODE_TIMEOUT_FACTOR, 1)
        failed = (life_lost | game_over | off_route | stalled) & (distance > 0)
        may_respawn = is_full | (self._generator.random(self._num_envs) < settings.respawn_probability)
        terminated = (distance == 0) | failed & (game_over | off_route | stalled | ~may_respawn)
        truncated = arrived | step.time_limit.numpy()
        ended = terminated | truncated
        self._record_failures(failed)
        self._record_outcomes(failed | ended, arrived & ~failed)
        np.copyto(self.statistics.scores, step.score.numpy()[is_full], where=ended[is_full])
        self._update_start_states(distance, advanced & ~self._is_respawning, failed)

        score_reward = (step.raw_reward.numpy() * settings.point_reward).clip(-1, 1) * ~off_route
        shaped_progress = np.where(progress < 0, REGRESSION_FACTOR * progress, progress)
        shaped_progress += GOAL_PROGRESS * (distance == 0)
        # The item moves when it is collected, and its distance is 0 outside the timed room.
        item_progress = self._item_distance - graph.compute_item_distance(ram, self._waypoint)
        shaped_progress += item_progress * ((score_reward == 0) & (progress == 0))
        reward = settings.waypoint_reward * shaped_progress + score_reward - settings.failure_penalty * failed
        signals = {"game_over": terminated, "time_limit": truncated, "from_reset": is_full}
        arrays = signals | {"reward": reward.astype(np.float32)}
        return replace(step, **{name: torch.from_numpy(array) for name, array in arrays.items()})

    def get_aux_inputs(self, episode_frames: Int64Array) -> PrivilegedInputs:
        features = self._graph.compute_features(self._ram, self._waypoint, self._hazard_age)
        return PrivilegedInputs(torch.from_numpy(features))

    def get_env_state(self) -> dict[str, Tensor]:
        arrays = {
            "waypoint": self._waypoint,
            "origin": self._start_distance,
            "goal": self._goal_distance,
            "nearest": self._min_distance,
            "stalled_steps": self._stalled_steps,
            "respawning": self._is_respawning,
            "scene": self._hazard_key,
            "since_blink": self._hazard_age,
            "candidate": self._candidate,
            "candidate_distance": self._candidate_distance,
            "candidate_age": self._candidate_age,
            "candidate_frames": self._candidate_actions,
        }
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def get_components(self) -> Components:
        owners = {"practice": self.statistics, "practice_generator": self._generator}
        return {f"{prefix}_{self.name}": Component(owner) for prefix, owner in owners.items()}

    def _sample_start_states(self, count: int) -> tuple[Uint8Array, Int64Array, Int64Array, BoolArray]:
        """Return `count` snapshots, their next step's actions, their distances, and whether each is a retry."""
        generator, pool, failures = self._generator, self._start_states, self._failures
        cumulative_weights = (self.statistics.failure_rates[1:] + MIN_START_WEIGHT).cumsum()
        distances = 1 + np.searchsorted(cumulative_weights, generator.random(count) * cumulative_weights[-1])
        slots = distances, generator.integers(pool.states.shape[1], size=count)
        states, frame_actions = pool.states[slots], pool.frame_actions[slots]
        is_retry = (generator.random(count) < self._settings.retry_probability) & (len(failures) > 0)
        rows = generator.integers(len(failures), size=is_retry.sum())
        states[is_retry], frame_actions[is_retry] = failures.states[rows], failures.frame_actions[rows]
        distances[is_retry] = failures.distances[rows]
        return states, frame_actions, distances, is_retry

    def _shift_phase(self, frame_actions: Int64Array) -> Int64Array:
        """Return `frame_actions` [K, skip], or with `phase_shift_probability` a random number of its leading columns.

        Otherwise every step would start on a multiple of `skip` frames, and a policy would fail after no-op starts.
        """
        probability = self._settings.phase_shift_probability
        if probability and self._generator.random() < probability:
            return frame_actions[:, : self._generator.integers(frame_actions.shape[1]) + 1]
        return frame_actions

    def _record_failures(self, failed: BoolArray) -> None:
        """Failed retries are left out, because states that cannot be survived would otherwise fill the buffer."""
        mask = failed & (self._candidate_distance != NO_DISTANCE) & (self._start_distance != RETRY)
        self._failures.add_states(self._candidate[mask], self._candidate_actions[mask], self._candidate_distance[mask])

    def _update_hazard_age(self, key: Int64Array, is_entry: BoolArray) -> None:
        """Advance to the hazard `key` [N]. The age is unknown where `is_entry` [N] marks a new room."""
        age = np.where(key == self._hazard_key, np.minimum(self._hazard_age + 1, MAX_HAZARD_AGE_STEPS), 0)
        self._hazard_age[:], self._hazard_key[:] = np.where(is_entry, MAX_HAZARD_AGE_STEPS, age), key

    def _record_outcomes(self, has_outcome: BoolArray, succeeded: BoolArray) -> None:
        mask = has_outcome & (self._start_distance >= 0)
        rates, distances = self.statistics.failure_rates, self._start_distance[mask]
        rates[distances] += (1 - FAILURE_RATE_DECAY) * (~succeeded[mask] - rates[distances])
        self._start_distance[mask] = NO_DISTANCE

    def _update_start_states(self, distance: Int64Array, advanced: BoolArray, failed: BoolArray) -> None:
        pending, pool = self._candidate_distance, self._start_states
        pending[failed] = NO_DISTANCE
        confirmed = (pending != NO_DISTANCE) & (distance <= np.maximum(pending - CONFIRMATION_WAYPOINTS, 0))
        slots = pending[confirmed], self._generator.integers(1, pool.states.shape[1], size=confirmed.sum())
        pool.states[slots], pool.frame_actions[slots] = self._candidate[confirmed], self._candidate_actions[confirmed]
        pending[confirmed] = NO_DISTANCE
        # A deterministic rule would take candidates at fixed intervals, and never at the distances in between.
        sample_mask = self._generator.random(self._num_envs) < 0.5
        is_eligible = (pending == NO_DISTANCE) & advanced & (distance > 1) & (distance <= self._graph.length)
        if len(new := np.flatnonzero(is_eligible & sample_mask)):
            self._candidate[new], pending[new], self._candidate_age[new] = (
                self._emulator.snapshot(new),
                distance[new],
                0,
            )
