"""The Intrinsic Curiosity Module (ICM).

Pathak, Agrawal, Efros and Darrell 2017, "Curiosity-driven Exploration by Self-supervised Prediction", arXiv:1705.05363.

An inverse model g trains an encoder phi to predict the action, and a forward model f predicts the next features.

    L_I = cross-entropy of g(phi(s_t), phi(s_{t+1})) against a_t          the inverse loss
    L_F = 1/2 sum over features of (f(phi(s_t), a_t) - phi(s_{t+1}))^2    the forward loss
    r_t = eta * L_F                                                       the intrinsic reward
    L   = (1 - beta) L_I + beta L_F                                       the training loss

Nothing is normalized or detached: L_F also trains the encoder, through both observations. On the last step of an
episode s_{t+1} is replaced by s_t, as in the official code, so the reset is neither rewarded nor trained on.

`bonus=icm_pixels` is the paper's baseline: it has no inverse model, and L_F is half the mean squared error of the next
frame stack. `bonus=inverse_loss` has r_t = eta * L_I and no forward model (after Haber et al. 2018, arXiv:1802.07442).

Where the paper and the official code differ, this package follows the code. Departures from the code:
- The learner is A2C, not A3C. The 20 environments collect their rollouts with the same weights, and each rollout then
  makes its own update, whose gradient is taken at the current weights. A3C takes it at the weights that collected it.
- The module has a separate Adam optimizer and omits the code's constant factor on the loss, to which Adam is
  invariant. The gradient clipping threshold and epsilon are divided by that factor.
- Padding is symmetric, as the paper states. The code pads two layers at the bottom and right only.
- Images are resized by area interpolation, not bilinearly, and Mario runs on FCEUmm or the compiled NES, not FCEUX.

Files:
    encoder.py                the architecture of phi, which the policy also uses, with separate weights
    bonus.py                  g, f and the equations, for the three bonuses
    policy.py                 the LSTM policy
    configs/paper/icm.yaml    the training settings and their variants; the bonus's are in configs/bonus/
"""
