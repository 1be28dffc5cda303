"""Creates the Gymnasium environment that `env=` names: a registered id, `module:id` or a Python file.

The last two execute code that the name selects, so only a name from the command line may reach this module.
"""

import inspect
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

import gymnasium

from repro.emulators.ale_reset import FastSeededReset
from repro.emulators.games import is_env_file
from repro.errors import SettingError, make_unknown_name_error, require_extra
from repro.files import import_source_file

FACTORY_NAME = "make_env"
_REGISTERING_MODULES = {
    "MiniGrid-": ("minigrid", "minigrid"),
    "BabyAI-": ("minigrid", "minigrid"),
    "Crafter": ("crafter", "repro.emulators.crafter_adapter"),
}
"""By id prefix: the optional package, which is also the name of its extra, and the module that registers the ids."""


def make_gymnasium_env(name: str, render: bool = False) -> gymnasium.Env:
    """Return a new instance of the environment `name`. With `render`, request `render_mode="rgb_array"` if possible."""
    if is_env_file(name):
        return _call_factory(name, render)
    spec = _find_spec(name)
    try:
        env = gymnasium.make(spec, disable_env_checker=True)
        if render and "rgb_array" in env.metadata.get("render_modes", ()):
            env.close()
            env = gymnasium.make(spec, disable_env_checker=True, render_mode="rgb_array")
    except (gymnasium.error.Error, ImportError) as error:
        raise SettingError(f"Cannot create env={name}: {error}") from None
    is_plain_atari = spec.entry_point == "ale_py.env:AtariEnv" and not spec.additional_wrappers
    return FastSeededReset(env) if is_plain_atari else env


def _find_spec(name: str) -> gymnasium.envs.registration.EnvSpec:
    """Import the module that registers `name`, and return the registry's entry."""
    module_name, _, env_id = name.rpartition(":")
    for prefix, (package, registering_module) in _REGISTERING_MODULES.items():
        if not module_name and env_id.startswith(prefix) and env_id not in gymnasium.registry:
            require_extra(package, package, f"env={name}")
            module_name = registering_module
    try:
        if module_name:
            import_module(module_name)
    except ImportError as error:
        raise SettingError(f"Cannot import {module_name} for env={name}: {error}") from None
    if env_id not in gymnasium.registry:
        unknown = make_unknown_name_error("Gymnasium id", env_id, gymnasium.registry, "gymnasium.pprint_registry()")
        raise SettingError(f"{unknown} If importing a module registers it, use env=MODULE:{env_id}.")
    return gymnasium.registry[env_id]


def _call_factory(file: str, render: bool) -> gymnasium.Env:
    if not callable(factory := getattr(_import_env_file(file, Path(file).read_bytes()), FACTORY_NAME, None)):
        raise SettingError(f"env={file} must define a function {FACTORY_NAME}() that returns a gymnasium.Env.")
    signature = inspect.signature(factory)
    arguments = {"render_mode": "rgb_array" if render else None} if "render_mode" in signature.parameters else {}
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise SettingError(f"{FACTORY_NAME} in env={file} may require only render_mode: {error}.") from None
    if not isinstance(env := factory(**arguments), gymnasium.Env):
        raise SettingError(f"{FACTORY_NAME} in env={file} must return a gymnasium.Env, not {type(env).__name__}.")
    return env


@cache
def _import_env_file(file: str, source: bytes) -> ModuleType:
    """Execute `file` once per process. `source`, its content, is only part of the cache key."""
    return import_source_file(file, "custom_env")
