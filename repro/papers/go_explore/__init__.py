"""Go-Explore's exploration phase, which finds high-scoring trajectories in a deterministic game.

Ecoffet, Huizinga, Lehman, Stanley and Clune: "Go-Explore: a New Approach for Hard-Exploration Problems",
arXiv:1901.10995 (2019), and "First return, then explore", Nature 590 (2021), arXiv:2004.12919. This package follows the
Nature version and its official code. The second phase, which trains a policy, is `repro.papers.robustify`.

The archive maps each cell, a low-dimensional representation of a state, to the best known trajectory into it. One
iteration has four stages:

1. Select: sample B cells with replacement, with P(c) proportional to W(c) = 1 / sqrt(C_seen(c) + 1), where C_seen(c)
   counts the rollouts that visited c. Montezuma's domain cells use

       W(c) = 0.1 ^ (L - l) * (1 / sqrt(C_seen(c) + 1) + (2 - h) / 10 + k)

   where l is the cell's level, L the highest archived level, h the number of archived horizontal neighbours, and k is 1
   if no cell at the same position holds more keys.
2. Go: restore the emulator snapshot of each selected cell.
3. Explore: take up to 100 random actions, each repeating the previous one with probability 0.95.
4. Update: store a visited state if its cell is new, its score is higher, or its score is equal and its trajectory is
   shorter. A stored cell's C_seen is reset to 0.

Departures from the official code:

- Domain cells and life losses are read from RAM, not pixels.
- An episode ends when Pitfall's clock expires. A rollout is discarded from the step at which it triggers Montezuma's
  treasure-room curse or enters one of Mario's warp pipes.
- The 400,000-frame limit applies to every cell representation, and episodes start at ALE's reset, with no no-ops.
- `weights=2019` changes only the selection weights. It finds spatial neighbours, which a bug prevents in the 2019 code.
- The search for a downscaling resizes with an integral image, which can differ from OpenCV by one grey level. Cell keys
  always come from OpenCV's resize.

Modules, in reading order:

    explorer.py      the iteration and the archive update (stage 4)
    selection.py     selection weights and sampling (stage 1)
    sweep.py         our own selection for Pitfall, one room at a time
    rollouts.py      random rollouts from restored snapshots (stages 2 and 3)
    archive.py       per-cell storage and the ranking of trajectories
    action_tree.py   the actions of all trajectories, with shared prefixes
    cells.py         the cell interface, and cells from domain knowledge
    downscaling.py   cells from downscaled screens, and the search for the downscaling
    refitting.py     the explorer that repeats that search and rebuilds its archive

`repro.runs.exploring` adds logging, checkpoints and the export of demonstrations.
"""
