"""Regenerate the tables and figures of README.md and docs/small.md from checkpoints/, and the plan's table."""

from pathlib import Path

from repro.results.scoreboard import write_pages

if __name__ == "__main__":
    write_pages(Path(__file__).parent.parent)
