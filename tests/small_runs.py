"""Commands for the smallest runs that the tests of `repro.runs` use."""

from support import TINY_RUN_OVERRIDES

_TRAIN = f"train {TINY_RUN_OVERRIDES} log_steps=6 policy.channels=[4,4,4] policy.trunk_width=8"
TRAIN_PPO = f"{_TRAIN} paper=none"
TRAIN_RND = f"{_TRAIN} policy.core_width=8 bonus.channels=[4,4,4] bonus.features=8"
EXPLORE = "explore env=maze threads=1 video=false search.batch=8 search.rollout_steps=20"
