"""stable-baselines3 adapters for this package's environments and bonuses."""

from repro.errors import require_extra

require_extra("sb3", "stable-baselines3", "repro.sb3")

from repro.sb3.callback import BonusCallback  # noqa: E402
from repro.sb3.vec_env import make_vec_env  # noqa: E402

__all__ = ["BonusCallback", "make_vec_env"]
