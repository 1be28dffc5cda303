"""A bonus for steps whose outcome several forward models disagree about, after Pathak, Gandhi and Gupta 2019."""

import torch
from torch import nn

from repro import Bonus, Descent, OptimizerSettings


class Disagreement(Bonus):
    def __init__(self, spaces, accelerator, members=4, width=128):
        super().__init__(spaces, accelerator)
        self.features = nn.Sequential(  # random, and never trained
            nn.Conv2d(spaces.picture_shape[0], 4, 8, 4), nn.ReLU(), nn.AdaptiveMaxPool2d(10), nn.Flatten()
        )
        self.models = nn.ModuleList(
            nn.Sequential(nn.Linear(400 + spaces.num_actions, width), nn.ReLU(), nn.Linear(width, 400))
            for _ in range(members)
        )
        self.to(accelerator.device)
        adam = OptimizerSettings("adam", learning_rate=1e-3, epsilon=1e-8, square_decay=0.999, max_gradient_norm=None)
        self.descent = Descent(self.models, self.loss, adam, accelerator)
        self.spread = accelerator.scorer(lambda *steps: self.predict(*steps).var(0).mean(1))

    def novelty(self, transitions):
        return self.spread(transitions.before, transitions.actions.flatten()).view_as(transitions.actions)

    def learn(self, transitions, minibatches, generator):
        steps = transitions.before, transitions.actions.flatten(), transitions.after
        return self.descent.run([part[rows.flatten()] for part in steps] for rows in minibatches)

    def loss(self, before, actions, after):
        error = (self.predict(before, actions) - self.encode(after)).square().mean()
        return error, {"forward_mse": error}

    def predict(self, before, actions):
        inputs = torch.cat([self.encode(before), nn.functional.one_hot(actions, self.spaces.num_actions)], 1)
        return torch.stack([model(inputs) for model in self.models])

    def encode(self, observations):
        return self.features(self.newest(observations) / 255).detach()
