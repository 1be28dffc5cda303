"""Random Network Distillation (RND).

Burda, Edwards, Storkey and Klimov 2018, "Exploration by Random Network Distillation", arXiv:1810.12894.

A predictor network g is trained to match a frozen, randomly initialized target network f on the visited images.

    x   = clip((newest image of s_{t+1} - mean) / std, -5, 5)         per-pixel running statistics
    i_t = mean over features of (g(x) - f(x))^2                       the intrinsic reward, and the predictor's loss
    r_t = i_t / running std of F,  where F_t = discount * F_{t-1} + i_t
    A_t = 2 A_extrinsic + A_intrinsic                                 two value heads; only the extrinsic is episodic

In the paper's dynamics baseline (`bonus=dynamics`), g takes the frame stack s_t and the action a_t instead of x.

Where the paper and the official code differ, this package follows the code. Departures from the code:
- The predictor trains on a fixed fraction of each minibatch, sampled without replacement, instead of a Bernoulli
  mask. The expected gradient is the same, and dropped samples need no computation.
- The predictor has a separate Adam optimizer. The code shares one with the policy, which is equivalent: Adam is
  element-wise, and the two networks share no parameters.
- Adam is PyTorch's, which adds epsilon after the bias correction. TensorFlow's adds it before.
- Dense convolutional trunks use bfloat16 on devices that support it, unless `precision=float32`.

Files:
    bonus.py                  r_t and the dynamics baseline
    repro/bonuses/            f, g, x and i_t in distillation.py, which RND's successors share
    policy.py                 the CNN and GRU policies
    configs/paper/rnd.yaml    the training settings and their variants; the bonus's are in configs/bonus/
    repro/learners/           PPO, which computes A_t from the `streams` settings
"""
