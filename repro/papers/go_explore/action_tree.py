"""The actions of every archived trajectory, stored as a tree because trajectories share prefixes."""

import numpy as np

from repro.arrays import Int64Array, Uint8Array
from repro.column_store import ColumnStore

ROOT = -1


class ActionTree(ColumnStore):
    """One node per rollout, which branches from its `parent` after `parent_steps` of the parent's actions."""

    def __init__(self, rollout_steps: int) -> None:
        super().__init__(parent=np.int64, parent_steps=np.int64, actions=(np.uint8, rollout_steps))

    def get_actions(self, node: int, step_count: int) -> Uint8Array:
        """Return the actions from reset through the first `step_count` actions of `node`."""
        segments = [np.zeros(0, np.uint8)]
        while node != ROOT:
            segments.append(self["actions"][node, :step_count])
            node, step_count = self["parent"][node], self["parent_steps"][node]
        return np.concatenate(segments[::-1])

    def prune_nodes(self, *node_arrays: Int64Array) -> None:
        """Keep only the nodes in `node_arrays` and their ancestors, and renumber `node_arrays` in place."""
        # ROOT indexes the extra last element of `used_mask` and `new_indices`.
        used_mask = np.arange(len(self) + 1) == len(self)
        frontier = np.concatenate(node_arrays)
        while (frontier := np.unique(frontier[~used_mask[frontier]])).size:
            used_mask[frontier] = True
            frontier = self["parent"][frontier]
        new_indices = np.append(used_mask[:-1].cumsum() - 1, ROOT)
        self.replace(self.take(used_mask[:-1]))
        for nodes in (self["parent"], *node_arrays):
            nodes[:] = new_indices[nodes]
