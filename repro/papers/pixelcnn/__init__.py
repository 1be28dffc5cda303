"""Pseudo-counts from a PixelCNN density model.

Ostrovski, Bellemare, van den Oord and Munos 2017, "Count-Based Exploration with Neural Density Models",
arXiv:1703.01310.

A small gated PixelCNN rho is trained online, with one optimizer step per image x. rho' is the model after that step.

    PG  = log rho'(x) - log rho(x)                        the prediction gain, summed over the pixels
    r_t = sqrt(exp(c n^-1/2 max(PG, 0)) - 1)              x is the newest image of s_{t+1}; n counts the updates

The optimizer is TensorFlow's RMSProp with momentum: epsilon is inside the square root, and the mean square starts at 1.

The paper does not specify these details, which come from the code of Taiga et al. 2020 (arXiv:2109.11052): the loss is
the mean over pixels, the input is the gray level from 0 to 7, and a ReLU precedes each layer of the head.

Departures:
- The default learner is PPO. The paper's is `learner=dqn`.
- With several environments, one model is trained on the images in time-major order.
- `bonus.batch` above 1 is not in the paper. That many images start from the same weights, each is scored on a separate
  optimizer step, and the model is updated with the mean of those steps.

Files:
    bonus.py                       the model, its optimizer and the equations
    contexts.py, kernels.py        the same log-likelihood, gradient and online updates, deduplicated for a CPU
    configs/paper/pixelcnn.yaml    the training settings and their variants; the bonus's are in configs/bonus/
"""
