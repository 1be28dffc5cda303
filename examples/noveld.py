"""NovelD's reward (Zhang et al. 2021) as a custom bonus: the built-in RND, combined with episodic counts."""

from repro import Bonus, EpisodicCounts, hash_images, make_bonus


class NovelD(Bonus):
    uses_final_observations = True

    def __init__(self, spaces, accelerator, num_envs, alpha=0.5):
        super().__init__(spaces, accelerator)
        self.rnd = make_bonus("rnd", spaces, accelerator, num_envs, "bonus.channels=[16,32,32]", "bonus.features=128")
        self.counts, self.alpha = EpisodicCounts(), alpha

    def novelty(self, transitions):
        errors, next_errors = self.map_images(self.rnd.score_errors, transitions)
        counts = self.counts.visit_steps(transitions, *self.map_images(hash_images, transitions))
        return (next_errors.sqrt() - self.alpha * errors.sqrt()).clamp(min=0) * (counts == 1)

    def rewards(self, transitions, novelty):
        return self.rnd.rewards(transitions, novelty)  # also updates RND's pixel statistics
