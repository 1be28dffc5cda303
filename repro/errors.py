"""The exceptions that the command line prints as a message instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class ReproError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy."""


class SettingError(ReproError, ValueError):
    """An invalid setting or argument."""


def make_unknown_name_error(
    kind: str, name: object, known: Iterable[str], listed_by: str | None = None
) -> SettingError:
    """Return the error for a `name` of type `kind` that is not in `known`, with the closest matches.

    Without a close match, the message lists `known`, or names the command `listed_by` that prints them.
    """
    choices = sorted(known)
    matches = get_close_matches(str(name), choices, n=3)
    listing = f"`{listed_by}` shows them all." if listed_by else f"Choose from: {', '.join(choices)}."
    hint = f"Did you mean {' or '.join(matches)}?" if matches else listing
    return SettingError(f"Unknown {kind} '{name}'. {hint}")


def require_extra(extra: str, package: str, needed_by: str, module: str | None = None) -> None:
    """Raise unless `package` of the optional dependency `extra` is installed. `module` is its import name."""
    if find_spec(module or package.replace("-", "_")) is None:
        raise ReproError(f"{needed_by} needs the '{extra}' extra. Install it with: pip install {package}")
