"""The entry point of `repro`: dispatch to a subcommand, print help, and convert errors to messages."""

import atexit
import gc
import signal
import sys
from collections.abc import Callable, Sequence

import yaml

from repro import paths
from repro.allocation import is_allocation_failure
from repro.cli import commands, sweeps
from repro.config import resolve_config
from repro.errors import ReproError, make_unknown_name_error

USAGE = """\
usage: repro COMMAND [key=value ...] [--multirun] [--help]

  train     train a policy:                 repro train paper=rnd env=montezuma learner=ppo budget=quick seed=0
  explore   run Go-Explore's phase 1:       repro explore env=pitfall cells=domain frames=2e7
  reproduce run the planned results:        repro reproduce minutes=60
  eval      evaluate a policy:              repro eval checkpoint=runs/x episodes=100 video=true
  report    compare runs on one page:       repro report runs/ more/runs released=false
  demo      import a list of actions:       repro demo actions=mine.txt env=montezuma
  verify    verify a compiled emulator:     repro verify env=pitfall
  classic   run a small study:              repro classic study=bandits arms=50 sigma=0.1
  bench     benchmark each component against other libraries
  list      show the papers, games, protocols and released checkpoints

`repro COMMAND --help` shows every setting. With --multirun, `key=a,b` runs each combination sequentially,
or on Slurm with hydra/launcher=submitit_slurm."""

COMMANDS: dict[str, Callable[[Sequence[str]], int]] = {
    "train": commands.run_training,
    "explore": commands.run_exploration,
    "reproduce": commands.run_reproduction,
    "eval": commands.run_evaluation,
    "report": commands.write_report,
    "demo": commands.import_demonstration,
    "verify": commands.run_verification,
    "classic": commands.run_classic_study,
    "bench": commands.run_benchmarks,
    "list": commands.list_options,
}


def _print_settings(command: str, overrides: Sequence[str]) -> None:
    """Print the config file of `command`, and the values of the config groups that `overrides` select."""
    print(paths.get_config_file(command).read_text("utf-8"))
    if groups := paths.CONFIG_GROUPS.get(command):
        values = resolve_config(command, overrides, load_env=True)
        print("# With the selected groups (`repro list` shows the others):")
        names = ("num_envs", "warmup_steps", "streams", *groups, "backward", "fast")
        sections = {name: values[name] for name in names if values.get(name) is not None}
        print(yaml.safe_dump(sections, sort_keys=False, default_flow_style=None, width=110), end="")


def _dispatch_command(arguments: Sequence[str]) -> int:
    positional = [argument for argument in arguments if argument not in ("-h", "--help", "-m", "--multirun")]
    is_help, is_multirun = {"-h", "--help"} & set(arguments), {"-m", "--multirun"} & set(arguments)
    if not positional:
        print(USAGE)
        return 0
    command, *overrides = positional
    if command not in COMMANDS:
        raise make_unknown_name_error("command", command, COMMANDS)
    if is_help and command != "list":
        _print_settings(command, overrides)
        return 0
    if not is_multirun or command == "list":
        return COMMANDS[command](overrides)
    return sweeps.run_sweep(command, COMMANDS[command], overrides)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `repro` with `arguments` (default: `sys.argv[1:]`), and return the exit status."""
    # A full garbage collection traverses every object of torch. During its import and at exit, that costs nearly 1 s.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)
    try:
        return _dispatch_command(sys.argv[1:] if arguments is None else arguments)
    except (ReproError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except (MemoryError, RuntimeError) as error:
        if not is_allocation_failure(error):
            raise
        print(f"Error: out of memory. Lower the batch or network sizes. {error}".rstrip(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
