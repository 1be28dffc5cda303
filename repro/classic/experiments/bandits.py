"""Kuleshov and Precup's comparison on Gaussian arms with means from U[0, 1], extended by six algorithms."""

import math
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.random import Generator

from repro.classic.bandits import gittins, heuristics, poker, posterior, ucb
from repro.classic.bandits.testbed import BanditAlgorithm, run_bandits
from repro.classic.resources import require_memory, track_progress
from repro.classic.result import Estimate, Panel, StudyResult, summarize_estimates

PAPER_SETTINGS = yaml.safe_load(Path(__file__).with_name("kuleshov_precup.yaml").read_bytes())
PAPER_METHODS = ("epsilon_greedy", "softmax", "pursuit", "reinforcement_comparison", "ucb1", "ucb1_tuned")
PAPER_STEPS = 1000


def find_closest_setting(arms: int, sigma: float) -> dict[str, Any]:
    """Return the paper's setting that is closest to (`arms`, `sigma`) on a logarithmic scale."""
    return min(
        PAPER_SETTINGS,
        key=lambda row: math.hypot(math.log(arms / row["arms"]), math.log(max(sigma, 1e-9) / row["sigma"])),
    )


def build_algorithms(paper_setting: dict[str, Any], sigma: float, steps: int) -> dict[str, BanditAlgorithm]:
    """Return the algorithms by name, with the tuned parameters of `paper_setting`, for runs of `steps` pulls."""
    return {
        "epsilon_greedy": partial(heuristics.run_epsilon_greedy, epsilon=paper_setting["epsilon"]),
        "softmax": partial(heuristics.run_softmax, tau=paper_setting["tau"]),
        "pursuit": partial(heuristics.run_pursuit, beta=paper_setting["pursuit"]),
        "reinforcement_comparison": partial(
            heuristics.run_reinforcement_comparison, alpha=paper_setting["alpha"], beta=paper_setting["beta"]
        ),
        "ucb1": partial(ucb.run_ucb, compute_bonus=ucb.compute_ucb1_bonus),
        "ucb1_tuned": partial(ucb.run_ucb, compute_bonus=ucb.compute_tuned_bonus),
        "decaying_epsilon": partial(heuristics.run_decaying_epsilon, c=sigma),
        "optimistic_start": partial(heuristics.run_optimistic_initialization, initial_value=1 + sigma),
        "poker": partial(poker.run_poker, horizon=steps),
        "thompson": partial(posterior.run_gaussian_thompson, sigma=sigma),
        "bayes_ucb": posterior.run_gaussian_bayes_ucb,
        "gittins": partial(gittins.run_gaussian_gittins, sigma=sigma, discount=0.99),
        "ucb1_opening_round": partial(ucb.run_ucb, compute_bonus=ucb.compute_ucb1_bonus, initial_round=True),
        "ucb1_tuned_opening_round": partial(ucb.run_ucb, compute_bonus=ucb.compute_tuned_bonus, initial_round=True),
    }


def run_experiment(rng: Generator, runs: int, steps: int, arms: int | None, sigma: float | None) -> StudyResult:
    """Measure regret over `runs` runs of `steps` pulls. If `arms` or `sigma` is None, sweep the paper's values."""
    arm_counts = [arms] if arms else sorted({row["arms"] for row in PAPER_SETTINGS})
    sigmas = sorted({row["sigma"] for row in PAPER_SETTINGS}) if sigma is None else [sigma]
    require_memory(16 * runs * (arm_counts[-1] + 1) + 1000 * steps, runs=runs, arms=arms, steps=steps)
    tables: dict[str, dict[str, dict[str, Any]]] = {}
    panels, settings = [], []
    for num_arms, reward_sigma in track_progress(list(product(arm_counts, sigmas))):
        paper_setting, means = find_closest_setting(num_arms, reward_sigma), rng.random((runs, num_arms))
        results = {
            name: run_bandits(algorithm, means, np.full_like(means, reward_sigma), steps, rng)
            for name, algorithm in build_algorithms(paper_setting, reward_sigma, steps).items()
        }
        regret = {name: Estimate.from_samples(result.regret) for name, result in results.items()}
        matches_paper = (num_arms, reward_sigma, steps) == (paper_setting["arms"], paper_setting["sigma"], PAPER_STEPS)
        published = dict(zip(PAPER_METHODS, paper_setting["regret"], strict=True)) if matches_paper else {}
        rows = tables.setdefault(f"Total regret with {num_arms:,} arms, after {steps:,} pulls", {})
        for name, estimate in regret.items():
            row = rows.setdefault(name, {"method": name})
            row |= {f"sigma {reward_sigma:g}": estimate, f"published, {reward_sigma:g}": published.get(name)}
        curves = {name: result.regret_curve for name, result in results.items()}
        panels.append(Panel(f"{num_arms:,} arms, sigma {reward_sigma:g}", "pulls", "regret", curves, y_scale="symlog"))
        settings.append(
            {"arms": num_arms, "sigma": reward_sigma, **summarize_estimates("regret", regret), "published": published}
        )
    return StudyResult(
        {title: list(rows.values()) for title, rows in tables.items()},
        f"Means ± one standard error over {runs:,} runs. Published: Kuleshov and Precup 2014, arXiv:1402.6028, whose "
        "tuned parameters the first four methods take from its closest setting. No other method is tuned. "
        "ucb1 and ucb1_tuned skip the initial round of pulls, which is the variant that matches that paper.",
        panels,
        {
            "regret": {name: float(np.mean([setting["regret"][name] for setting in settings])) for name in regret},
            "settings": settings,
        },
    )
