"""The entry point of `python -m repro`."""

from repro.cli import main

raise SystemExit(main())
