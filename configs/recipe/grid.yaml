# This project's recipe for `make grid`: with paper=none, every bonus has the same protocol, network, discount and frames.
defaults: {policy: nature}

streams:
  extrinsic: {discount: 0.99, weight: 1.0}

variants:
  # Equal frames, because equal minutes would favour the bonuses that are fast to compute.
  - when: {budget: quick}
    budget: {frames: 1_048_576, minutes: null}
