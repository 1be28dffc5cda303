"""The Atari's native entry points: `run_job` steps a batch of environments, and `run_worker` is a worker's loop."""

import numpy as np

from repro.emulators.mos6502 import ir
from repro.emulators.mos6502.ir import Value, Variable, as_value, for_range, if_, maximum, return_, while_
from repro.emulators.mos6502.memory import Array, Record, clear_memory, copy_memory
from repro.emulators.vcs import console, preprocessing
from repro.emulators.vcs.console import KernelSpec
from repro.emulators.vcs.image_format import RESIZE_PLAN, SCREEN
from repro.emulators.vcs.state import CONSOLE, SNAPSHOT, WORKSPACE

JOB = np.dtype(
    [
        # Addresses of arrays with one row per environment.
        ("snapshots", "u8"),
        ("actions", "u8"),  # int8 [N, max_frames]; a row whose first action is negative skips the step
        ("frames", "u8"),  # int32 [N]: the number of actions to run
        ("frame_caches", "u8"),
        ("carried_screens", "u8"),  # the resize plan's `carried_frames` screens from before this step
        ("images", "u8"),
        ("ram", "u8"),
        ("raw_reward", "u8"),
        ("lives", "u8"),
        ("game_over", "u8"),
        ("interpreted_count", "u8"),  # int64 [N]: cumulative count of interpreted instructions
        # Other addresses, which may be 0.
        ("resize_plan", "u8"),
        ("jump_targets", "u8"),
        ("reset_screen", "u8"),  # the screen of an environment that runs no frames
        ("frame_cache_size", "i8"),
        ("num_envs", "i4"),
        ("max_frames", "i4"),
        ("pooled_frames", "i4"),  # in this step; at most the resize plan's, minus its `carried_frames`
        ("controls", "u1", (32,)),  # indexed by action
        ("next_env_index", "i4", (16,)),  # the atomic counter from which threads claim environments
    ],
    align=True,
)
STEP_COMMAND, STOP_COMMAND = b"p", b"s"
"""The one-byte commands that a worker reads from its pipe."""


def build_ir(spec: KernelSpec) -> str:
    """Return the LLVM IR of the kernel for `spec`. Only `run_worker` depends on the operating system."""
    module = ir.Module()
    with ir.define_function(module, "run_job", ["ptr", "i64"]) as (job, screens):
        _emit_job(Record(job, JOB), Array.from_address(screens, SCREEN), spec)
    with ir.define_function(module, "run_worker", ["ptr", "i64", "i32", "i32"]) as parameters:
        _emit_worker_loop(*parameters)
    return str(module)


def _emit_worker_loop(job: Value, screens: Value, command_fd: Value, completion_fd: Value) -> None:
    """Run the job once per command on `command_fd`, without the GIL, and acknowledge each on `completion_fd`.

    The emitted function returns 1 on STOP_COMMAND, and 0 if a signal interrupts the read.
    """
    command, byte_count = Array.allocate(1, np.uint8), as_value(1, "i64")
    with while_(lambda: ir.call_external("read", "i64", command_fd, command.pointer, byte_count) >= 0):
        with if_(command[0] != ord(STEP_COMMAND)):
            return_(1)
        ir.call("run_job", "void", [job, screens])
        ir.call_external("write", "i64", completion_fd, command.pointer, byte_count)
        command[0] = ord(STOP_COMMAND)  # a closed pipe delivers no byte, and must also stop the worker
    return_(0)


def _emit_job(job: Record, screens: Array, spec: KernelSpec) -> None:
    """Claim and step environments until none remains. `screens` is this thread's scratch buffer."""
    vcs = Array.allocate(1, WORKSPACE)[0]
    clear_memory(vcs, WORKSPACE.itemsize)
    vcs.jump_targets = job.jump_targets
    env_index = Variable(job.next_env_index.atomic_increment())
    with while_(lambda: env_index.get() < job.num_envs):
        actions = Array.from_address(job.actions, np.uint8).offset_by(env_index.get() * job.max_frames)
        Array.from_address(job.raw_reward, np.int32)[env_index.get()] = 0
        with if_(actions[0] < 0x80):
            _step_env(job, vcs, env_index.get(), actions, screens, spec)
        env_index.set(job.next_env_index.atomic_increment())


def _step_env(job: Record, vcs: Record, env_index: Value, actions: Array, screens: Array, spec: KernelSpec) -> None:
    snapshot, buffers = Array.from_address(job.snapshots, SNAPSHOT)[env_index], Array.allocate(2, CONSOLE)
    frames: Value = Array.from_address(job.frames, np.int32)[env_index]
    first_rendered_frame = Variable(maximum(frames - job.pooled_frames, 0))
    frames_run, raw_reward, finished = Variable(0), Variable(0), Variable(0)
    with while_(lambda: finished.get() == 0):
        console.load_state(vcs, snapshot.current, spec=spec)
        copy_memory(buffers, snapshot.buffers, 2 * CONSOLE.itemsize)
        vcs.interpreted_count = 0
        frames_run.set(0)
        raw_reward.set(0)
        with while_(lambda: (frames_run.get() < frames) & (vcs.game_over == 0)):
            screen_index = frames_run.get() - first_rendered_frame.get()
            vcs.rendering = screen_index >= 0
            vcs.screen_address = screens[maximum(screen_index, 0)].get_address()
            vcs.controls = job.controls[actions[frames_run.get()] & 31]
            raw_reward.set(raw_reward.get() + console.step_frame(vcs, buffers, spec))
            frames_run.set(frames_run.get() + 1)
        # If the episode ended before rendering began, repeat the step to render its last frame.
        ended_before_rendering = (
            (job.pooled_frames > 0) & (frames_run.get() > 0) & (frames_run.get() <= first_rendered_frame.get())
        )
        finished.set(ir.bool_to_int(~ended_before_rendering))
        with if_(ended_before_rendering):
            first_rendered_frame.set(frames_run.get() - 1)

    copy_memory(snapshot.current, vcs, CONSOLE.itemsize)
    copy_memory(snapshot.buffers, buffers, 2 * CONSOLE.itemsize)
    copy_memory(Array.from_address(job.ram, (np.uint8, (128,)))[env_index], vcs.ram, 128)
    Array.from_address(job.raw_reward, np.int32)[env_index] = raw_reward.get()
    Array.from_address(job.lives, np.int32)[env_index] = vcs.lives
    Array.from_address(job.game_over, np.uint8)[env_index] = vcs.game_over != 0
    Array.from_address(job.interpreted_count, np.int64)[env_index] += as_value(vcs.interpreted_count).to("i64")
    with if_(job.pooled_frames):
        _write_image(job, env_index, screens, maximum(frames_run.get() - first_rendered_frame.get(), 0), frames)


def _write_image(job: Record, env_index: Value, screens: Array, rendered_count: Value, frames: Value) -> None:
    """Pool the `rendered_count` rendered `screens` with the carried ones, and write the image of `env_index`."""
    resize_plan = Array.from_address(job.resize_plan, RESIZE_PLAN)[0]
    frame_cache = job.frame_caches + env_index.to("i64") * job.frame_cache_size
    with if_(rendered_count == 0):
        last_screen_address = Array.from_address(frame_cache, SCREEN)[resize_plan.pooled_frames - 1].get_address()
        source_address = ir.select(frames, last_screen_address, job.reset_screen)
        copy_memory(screens, Array.from_address(source_address, SCREEN), SCREEN.itemsize)
    # Repeating the last screen leaves the maximum as it is.
    step_frames: Value = resize_plan.pooled_frames - resize_plan.carried_frames
    for screen_index in for_range(maximum(rendered_count, 1), step_frames):
        copy_memory(screens[screen_index], screens[screen_index - 1], SCREEN.itemsize)
    with if_(resize_plan.carried_frames):
        carried_bytes: Value = resize_plan.carried_frames * SCREEN.itemsize
        carried = Array.from_address(job.carried_screens + env_index.to("i64") * carried_bytes.to("i64"), SCREEN)
        copy_memory(screens.offset_by(resize_plan.carried_frames), screens, step_frames * SCREEN.itemsize)
        copy_memory(screens, carried, carried_bytes)
        copy_memory(carried, screens.offset_by(step_frames), carried_bytes)
    size: Value = resize_plan.channels * resize_plan.height * resize_plan.width
    preprocessing.preprocess_screens(
        resize_plan, screens.get_address(), frame_cache, job.images + env_index.to("i64") * size.to("i64")
    )
