"""Contingency-aware exploration (CoEX): visit counts of the player's position, which an attention model locates.

Choi, Guo, Moczulski, Oh, Wu, Norouzi and Lee 2019, "Contingency-Aware Exploration in Reinforcement Learning",
arXiv:1811.01483.

The attentive dynamics model (ADM) predicts the action between two images from the cells (i, j) of a feature map phi.

    e(i, j) = MLP_e([phi_t(i, j) - phi_{t-1}(i, j); phi_t(i, j)])        each cell's action logits
    alpha   = sparsemax over cells of MLP_a(phi_t(i, j))                 the attention, from the later image only
    L       = CE(sum of alpha e) + sum over cells of CE(e(i, j)) - lambda H(alpha)

    psi(s) = (x, y, scene, score)           (x, y) is the argmax of alpha, and scene is the image's cluster
    r_t    = 1 / sqrt(N(psi(s_{t+1})))      the intrinsic reward

The paper's beta 2 is the reward stream's `bonus` coefficient. `bonus=coex_oracle` reads x, y and the room from RAM.

The authors' code is not public, and the paper's appendix could not be checked. The equations come from third-party
notes on the paper. These details are [unverified]: all environments share one count table; a visit is counted before
its count is read; the ADM trains on each new rollout; and the clustering rule.

Departures:
- The layer sizes, learning rates and clustering threshold are this project's.
- The ADM's input is the image less the mean image of its scene.
- The ADM and the clustering take the protocol's image, by default 84 x 84 grayscale, with the paper's 9 x 9 grid.
- The last step of an episode is masked out of L, and the number of clusters is at most 1,024.

Files:
    attentive_dynamics.py      e, alpha and the terms of L
    clusters.py                the scene clustering
    backgrounds.py             the mean image of each scene
    bonus.py                   L, psi and r_t, and the oracle
    screen_position.py         the player's true position, for a diagnostic metric
    configs/paper/coex.yaml    the training settings and their variants; the bonus's are in configs/bonus/
"""
