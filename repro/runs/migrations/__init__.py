"""Everything that depends on how an earlier release stored its files.

The readers (`Checkpoint`, `RunDirectory`, `ProgressTable`, `OutputDirectory`) apply these conversions in memory, so all
other code sees only the current format. Opening a directory never modifies it.

- `checkpoints`: the manifest, settings and component states of format 1 (releases 0.1 and 0.2).
- `directories`: directories without a ledger, a stored kind or image files, and renamed columns.
- `changed_defaults`: runs that the same command stored under other defaults.
"""
