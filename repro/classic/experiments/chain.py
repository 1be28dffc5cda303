"""BEB on Chain, as a function of the bonus coefficient beta."""

from functools import partial

from numpy.random import Generator

from repro.classic.resources import require_memory, track_progress
from repro.classic.result import Estimate, Panel, StudyResult, summarize_estimates
from repro.classic.tabular import beb, tasks
from repro.classic.tabular.mdp import run_agents

BETAS = (0, 3, 10, 20, 50, 150, 1500)
PUBLISHED_OPTIMUM = {1000: 3677}
"""The published optimal return, by number of steps."""


def run_experiment(rng: Generator, runs: int, steps: int) -> StudyResult:
    """Measure the total reward in `steps` steps over `runs` runs, for each of `BETAS`."""
    require_memory(runs * (3 * steps + 500), runs=runs, steps=steps)
    chain, totals = tasks.make_chain(), {}
    for beta in track_progress(BETAS):
        result = run_agents(partial(beb.run_beb, beta=beta, rewards=chain.rewards), chain, runs, steps, rng)
        totals[str(beta)] = Estimate.from_samples(result.rewards.sum(0))
    optimum, title = chain.compute_optimal_return(steps), f"Reward in {steps:,} steps of Chain"
    rows = [{"agent": f"BEB, beta {beta}", "reward": total, "published": None} for beta, total in totals.items()]
    curves = {"beb": [total.mean for total in totals.values()], "optimum": [optimum] * len(BETAS)}
    return StudyResult(
        {title: [*rows, {"agent": "optimal", "reward": optimum, "published": PUBLISHED_OPTIMUM.get(steps)}]},
        f"Means ± one standard error over {runs:,} runs. Published: Asmuth et al. 2009, whose optimum is the long-run "
        "average reward times the steps, whereas ours is the optimal return from the first state.",
        [Panel(title, "beta", "reward", curves, x=BETAS, x_scale="symlog")],
        {**summarize_estimates("reward", totals), "optimum": optimum},
    )
