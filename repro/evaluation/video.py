"""MP4 video of one episode, with the intrinsic reward or the score plotted below the screen."""

import math
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import imageio_ffmpeg
import numpy as np
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import NDArray

from repro.bonuses.base import Bonus
from repro.demonstrations.demonstration import Demonstration
from repro.envs.protocol import Protocol, load_protocol
from repro.envs.replay import Episode, replay_episode
from repro.errors import ReproError
from repro.evaluation.agent import Agent
from repro.runs.rendering import render_episode, replay_as_transitions

WIDTH, SCREEN_HEIGHT, PLOT_HEIGHT = 480, 420, 172
STEPS_PER_SECOND = 30
MAX_VIDEO_FRAMES = 4500
"""The steps of a longer episode are subsampled."""
_DPI = 100
_CURSOR_COLOR = (220, 50, 50)


def record_policy_video(episode: Episode, agent: Agent, game: str, protocol: Protocol, backend: str) -> bytes:
    """Return an MP4 of `episode`. It plots the raw intrinsic reward, or the score if `agent` has no bonus."""
    if bonus := agent.load_bonus():
        values, label = _compute_intrinsic_rewards(bonus, episode, game, protocol), "intrinsic reward (raw)"
    else:
        steps = replay_episode(episode, game, protocol, "auto")
        values, label = [float(step.score) for _, step in steps if step], "score"
    return _encode_video(
        _render_frames(partial(render_episode, episode, game, protocol, backend, bonus), values, label)
    )


def record_demonstration_video(demo: Demonstration) -> bytes:
    """Return an MP4 of `demo` that plots its score."""
    protocol = load_protocol("deterministic", skip=demo.skip, max_frames=demo.frames)
    render_screens = partial(render_episode, Episode(0, bytes(demo.actions), demo.score), demo.env, protocol, "auto")
    return _encode_video(_render_frames(render_screens, np.cumsum(demo.rewards).tolist(), "score"))


def _encode_video(frames: Iterable[bytes]) -> bytes:
    """Return YUV 4:2:0 `frames` as an MP4. `imageio_ffmpeg.write_frames` would ignore FFmpeg's exit status."""
    size = f"{WIDTH}x{SCREEN_HEIGHT + PLOT_HEIGHT}"
    options = f"-v error -xerror -f rawvideo -pix_fmt yuv420p -s {size} -r {STEPS_PER_SECOND} -i -"
    options += " -vcodec libx264 -crf 25 -preset veryfast"
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "video.mp4")
        command = [imageio_ffmpeg.get_ffmpeg_exe(), *options.split(), str(file)]
        with suppress(BrokenPipeError), subprocess.Popen(command, stdin=subprocess.PIPE) as encoder:
            assert encoder.stdin is not None
            encoder.stdin.writelines(frames)
        if encoder.returncode:
            raise ReproError(
                f"No video was written: FFmpeg exited with status {encoder.returncode} while encoding it in "
                f"{tempfile.gettempdir()}. Check the free space there, or set TMPDIR."
            )
        return file.read_bytes()


def _render_frames(
    render_screens: Callable[..., Iterator[NDArray[np.uint8]]], values: list[float], label: str
) -> Iterator[bytes]:
    """Yield YUV frames: a screen from `render_screens`, above the plot of `values` with a cursor at that step."""
    plot, columns = _render_plot(values, label)
    frame = np.zeros((SCREEN_HEIGHT + PLOT_HEIGHT, WIDTH, 3), np.uint8)
    stride = math.ceil(len(values) / MAX_VIDEO_FRAMES)
    for screen, column in zip(render_screens(stride=stride), columns[::stride], strict=True):
        frame[:SCREEN_HEIGHT] = cv2.resize(screen, (WIDTH, SCREEN_HEIGHT), interpolation=cv2.INTER_NEAREST)
        frame[SCREEN_HEIGHT:] = plot
        frame[SCREEN_HEIGHT:, column : column + 2] = _CURSOR_COLOR
        # FFmpeg's own colour conversion would take as long as the encoding.
        yield cv2.cvtColor(frame, cv2.COLOR_RGB2YUV_I420).tobytes()


def _compute_intrinsic_rewards(bonus: Bonus, episode: Episode, game: str, protocol: Protocol) -> list[float]:
    chunks = replay_as_transitions(episode, game, protocol, bonus.accelerator.device)
    return torch.cat([bonus.novelty(transitions)[:, 0] for transitions in chunks]).tolist()


def _render_plot(values: list[float], label: str) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Return the RGB plot [PLOT_HEIGHT, WIDTH, 3] of `values`, and the pixel column of each step."""
    figure = Figure((WIDTH / _DPI, PLOT_HEIGHT / _DPI), _DPI, layout="constrained")
    axes = figure.subplots()
    axes.plot(values, linewidth=0.8)
    axes.set_xlim(0, len(values))
    axes.set_xlabel("steps", fontsize=8)
    axes.set_ylabel(label, fontsize=8)
    axes.tick_params(labelsize=7)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    columns = axes.transData.transform([(step, 0) for step in range(len(values))])[:, 0]
    return np.asarray(canvas.buffer_rgba())[..., :3], columns.astype(np.int64)
