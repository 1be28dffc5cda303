"""Large-scale curiosity: PPO on the error of a forward model, with no extrinsic reward and no episode boundaries.

Burda, Edwards, Pathak, Storkey, Darrell and Efros 2018, "Large-Scale Study of Curiosity-Driven Learning",
arXiv:1808.04355.

    r_t = mean over features of (f(phi(s_t), a_t) - phi(s_{t+1}))^2       the intrinsic reward, and the loss of f

Both phi terms are detached, so phi is trained only by its auxiliary loss. The transition from an episode's last
observation to the next episode's first is not masked. The reward stream mixes r_t with the extrinsic reward, whose
coefficient is 0 by default, and divides the sum by the running standard deviation of its discounted sum.

Departures from the official code:
- The bonus has a separate Adam optimizer. It shares no parameters with the policy, so the updates are the same.
- Of the code's two VAE variants, this is the one with a single scale for all pixels. The code adds uniform noise to the
  reconstruction target, and this computes the exact expectation of the log-likelihood over that noise.
- The observations' standard deviation has a lower bound of 0.1 gray levels.
- Padding is symmetric (see `repro.nn.padded_convolutions`), and images are resized by area interpolation.

Files:
    encoder.py                      the encoder architecture of phi and of the policy
    feature_spaces.py               the four choices of phi, with their auxiliary losses
    forward_models.py               f, and the VAE's decoder
    bonus.py                        the equation above
    policy.py                       the policy, and the bounded variant that `recipe=small` uses
    configs/paper/curiosity.yaml    the training settings and their variants; the bonus's are in configs/bonus/
"""
