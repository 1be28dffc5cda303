"""Bayesian algorithms on Bernoulli arms, and a table of Gittins indices."""

from functools import partial

import numpy as np
from numpy.random import Generator

from repro.classic.bandits import gittins, posterior
from repro.classic.bandits.testbed import BanditAlgorithm, run_bandits
from repro.classic.resources import require_memory, track_progress
from repro.classic.result import Estimate, Panel, Rows, StudyResult, summarize_estimates

PROBLEMS = (
    ((0.9, 0.8, 0.7), 1000, ("greedy", "thompson", "gittins")),
    ((0.1, 0.2), 500, ("greedy", "thompson", "gittins", "bayes_ucb", "kl_ucb")),
    ((0.45, 0.55), 500, ("greedy", "thompson", "gittins", "bayes_ucb", "kl_ucb")),
)
"""(arm means, default number of pulls, algorithm names)."""
POSTERIORS = ((1, 1), (2, 1), (1, 2), (2, 2), (3, 2))
PUBLISHED_INDEX = {0.8: 0.6714}
"""The Gittins index of Beta(3, 2), by discount."""


def run_experiment(rng: Generator, runs: int, steps: int | None) -> StudyResult:
    """Measure regret on each of `PROBLEMS` over `runs` runs. `steps` overrides each problem's number of pulls."""
    max_pulls = max(steps or default_steps for _, default_steps, _ in PROBLEMS)
    require_memory(64 * runs + max_pulls**2, runs=runs, steps=steps)
    indices = {discount: gittins.compute_beta_indices(3, discount) for discount in (0.8, 0.9, 0.95)}
    indices[0.99] = gittins.compute_beta_indices(max(max_pulls, 3), 0.99)
    algorithms: dict[str, BanditAlgorithm] = {
        "greedy": partial(posterior.run_index_policy, compute_index=posterior.compute_beta_mean),
        "thompson": posterior.run_beta_thompson,
        "gittins": partial(gittins.run_beta_gittins, indices=indices[0.99]),
        "bayes_ucb": partial(posterior.run_index_policy, compute_index=posterior.compute_beta_quantile),
        "kl_ucb": partial(posterior.run_index_policy, compute_index=posterior.compute_kl_bound),
    }
    tables: dict[str, Rows] = {}
    panels, problems = [], []
    for arm_means, default_steps, names in track_progress(PROBLEMS):
        means = rng.permuted(np.tile(arm_means, (runs, 1)), axis=1)
        title = f"Arms {arm_means}, {steps or default_steps:,} pulls"
        results = {name: run_bandits(algorithms[name], means, None, steps or default_steps, rng) for name in names}
        regret = {name: Estimate.from_samples(result.regret) for name, result in results.items()}
        best_arm_fractions = {name: result.best_arm_fraction for name, result in results.items()}
        tables[title] = [
            {"method": name, "regret": regret[name], "ends on the best arm": f"{best_arm_fractions[name]:.1%}"}
            for name in names
        ]
        panels.append(Panel(title, "pulls", "regret", {name: result.regret_curve for name, result in results.items()}))
        problems.append(
            {"arms": arm_means, **summarize_estimates("regret", regret), "ends_on_best": best_arm_fractions}
        )
    tables["Gittins indices"] = index_rows = [
        {"discount": discount}
        | {f"Beta({a}, {b})": float(table[a - 1, b - 1]) for a, b in POSTERIORS}
        | {"published Beta(3, 2)": PUBLISHED_INDEX.get(discount)}
        for discount, table in indices.items()
    ]
    return StudyResult(
        tables,
        f"Means ± one standard error over {runs:,} runs. The first problem is from Russo et al., arXiv:1707.02038, "
        "where greedy often converges to a suboptimal arm and Thompson sampling does not. gittins uses discount "
        "0.99. The published index is from the R package gittins.",
        panels,
        {"problems": problems, "gittins_indices": index_rows},
    )
