"""Intrinsic rewards: the `Bonus` interface, shared components, and the baselines that need only one module.

    base                `Bonus` and `Transitions`
    custom              loads a user-supplied bonus from a Python file
    optimizers          finds and saves a bonus's optimizers
    counting            the hash table of visit counts
    episodic            counts and nearest neighbors within an episode
    density             image quantization and pseudo-counts, for density models
    embedding           the image encoder of the next two
    distillation        the base class of RND and its successors
    inverse_dynamics    the base class of bonuses on an embedding that predicts actions
    sequences           the base class of bonuses that learn a dynamics model
    cts, e3b, ngu, noveld, ride, simhash, snd, visits, x_position    baselines

The other bonuses are in `repro.papers`.
"""
