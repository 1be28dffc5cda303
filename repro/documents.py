"""Reading JSON and YAML files, with limits on their size, nesting depth and alias expansion."""

import json
from pathlib import Path
from typing import Any

import yaml

from repro.errors import SettingError

MAX_JSON_BYTES = 64_000_000
MAX_YAML_BYTES = 1_000_000
"""Applies to the file, and to its content with every alias expanded."""
MAX_DEPTH = 32
_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_limited_bytes(path: Path, max_bytes: int) -> bytes:
    """Return the content of `path`, which may be a pipe. Raise if it is longer than `max_bytes`."""
    with path.open("rb") as file:
        content = file.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise SettingError(f"{path} is larger than the limit of {max_bytes // 10**6} MB.")
    return content


def read_json(path: Path) -> Any:
    """Parse the JSON file `path`. Raise `SettingError` if it is invalid or exceeds a limit."""
    content = read_limited_bytes(path, MAX_JSON_BYTES)
    try:
        document = json.loads(content)
    except RecursionError:
        raise _build_depth_error(path) from None
    except ValueError as error:
        raise SettingError(f"{path} is not valid JSON: {error}.") from None
    containers = [[document]]
    for _ in range(MAX_DEPTH + 1):
        children = (parent.values() if isinstance(parent, dict) else parent for parent in containers)
        containers = [value for values in children for value in values if isinstance(value, (dict, list))]  # type: ignore[misc]
    if containers:
        raise _build_depth_error(path)
    return document


def read_yaml(path: Path) -> Any:
    """Parse the YAML file `path`. Raise `SettingError` if it is invalid or exceeds a limit."""
    content = read_limited_bytes(path, MAX_YAML_BYTES)
    try:
        _validate_yaml_size(content, path)
        return yaml.load(content, _YAML_LOADER)
    except SettingError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        raise SettingError(f"{path} is not valid YAML: {' '.join(str(error).split())}.") from None


def _validate_yaml_size(content: bytes, path: Path) -> None:
    """Measure depth and expanded size on the event stream, because libyaml's loader overflows the C stack."""
    anchored: dict[str | None, tuple[int, int]] = {}  # expanded size and height of each complete node, by anchor
    open_nodes: list[tuple[str | None, int]] = []  # anchor, and `total_size` at the start of the node
    child_heights, total_size = [0], 0
    for event in yaml.parse(content, _YAML_LOADER):
        height = 0
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, total_size))
            child_heights.append(0)
            total_size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, start_size), height = open_nodes.pop(), child_heights.pop() + 1
            anchored[anchor] = total_size - start_size, height
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = len(event.value) + 1, 0
            total_size += len(event.value) + 1
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                raise SettingError(f"{path} has an undefined or recursive alias: *{event.anchor}.")
            size, height = anchored[event.anchor]
            total_size += size
        child_heights[-1] = max(child_heights[-1], height)
        if len(open_nodes) + height > MAX_DEPTH:
            raise _build_depth_error(path)
        if total_size > MAX_YAML_BYTES:
            raise SettingError(f"The aliases in {path} expand beyond the limit of {MAX_YAML_BYTES // 10**6} MB.")


def _build_depth_error(path: Path) -> SettingError:
    return SettingError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels.")
