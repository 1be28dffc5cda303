"""Export a stopped run to checkpoints/NAME, evaluate it, and regenerate the scoreboards."""

import argparse
import sys
from pathlib import Path

from repro.errors import ReproError
from repro.results import scoreboard
from repro.results.release import release_run

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("name")
    parser.add_argument("overrides", nargs="*", default=[], metavar="key=value", help="for `repro eval`: threads=1")
    parser.add_argument("--commit", help="for a run whose summary has no commit; default: HEAD")
    content = parser.add_mutually_exclusive_group()
    content.add_argument("--curve-only", action="store_true", help="omit a baseline's policy")
    content.add_argument("--scores-only", action="store_true", help="evaluate the policy, and omit its weights")
    args = parser.parse_intermixed_args()
    try:
        release_run(args.run, args.name, args.commit, args.overrides, args.curve_only, args.scores_only)
        scoreboard.write_pages(Path(__file__).parent.parent)
    except (ReproError, OSError) as error:
        sys.exit(f"Error: {error}")
