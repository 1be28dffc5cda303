"""A run's visitation map and episode clip."""

import io

import numpy as np
from PIL import Image
from small_runs import TRAIN_RND
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from repro.envs.ram_maps import RAM_MAPS
from repro.runs.directory import RunDirectory
from repro.runs.episode_statistics import VisitMap
from repro.runs.images import COLOR_BAR_HEIGHT, MAP_WIDTH, draw_map, encode_png, ensure_color_bar


def test_mario_map_is_cropped_to_visited_levels_and_positions():
    ram_map = RAM_MAPS["mario"]
    visits = VisitMap(ram_map)
    assert draw_map(ram_map, visits.counts, "steps").size == (MAP_WIDTH, 270 + COLOR_BAR_HEIGHT)
    visits.add(room=np.array([0, 5]), x=np.array([2020, 40]), y=np.array([176, 176]))
    assert draw_map(ram_map, visits.counts, "steps").size == (MAP_WIDTH, 2 * 135 + COLOR_BAR_HEIGHT)


def test_color_bar_ends_in_the_color_of_the_highest_count_and_is_added_once():
    counts = VisitMap(RAM_MAPS["montezuma"]).counts
    counts[1] = 1234
    image = draw_map(RAM_MAPS["montezuma"], counts, "steps")
    bar = [tuple(color) for color in np.array(image)[-COLOR_BAR_HEIGHT + 30] if color.min() < 255]
    assert bar[-1] == image.getpixel((MAP_WIDTH // 2, 60)) != bar[0]
    assert ensure_color_bar(encode_png(image)) == encode_png(image)
    extended = ensure_color_bar(encode_png(Image.new("RGB", (300, 10))))
    assert Image.open(io.BytesIO(ensure_color_bar(extended))).size == (300, 10 + COLOR_BAR_HEIGHT)


def test_image_files_hold_the_latest_tensorboard_images(trained_run):
    events = EventAccumulator(str(trained_run)).Reload()
    expected = {
        "map": events.Images("exploration/map_log_steps")[-1].encoded_image_string,
        "clip": events.Images("score/best_episode_clip")[-1].encoded_image_string,
    }
    assert expected["map"].startswith(b"\x89PNG")
    assert expected["clip"].startswith(b"GIF")
    assert RunDirectory(trained_run).read_images() == expected
    for name, file_name in (("map", "map.png"), ("clip", "clip.gif")):
        assert (trained_run / file_name).read_bytes() == expected[name]
        (trained_run / file_name).unlink()
    assert RunDirectory(trained_run).read_images() == expected  # as in a run that was stored without the files


def test_user_file_with_an_image_name_is_preserved(trained_run, run_cli):
    (trained_run / "map.png").write_text("USER")
    assert "logged only to TensorBoard" in run_cli(TRAIN_RND, "frames=288 out=run")
    assert (trained_run / "map.png").read_text() == "USER"
