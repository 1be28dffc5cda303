"""Maps the `name` of bonus settings to their class, and the `name` of policy settings to the network's class."""

from collections.abc import Callable
from typing import Annotated

import torch
from pydantic import Field

from repro.bonuses.cts import CtsSettings
from repro.bonuses.custom import CustomBonusSettings
from repro.bonuses.e3b import E3bSettings
from repro.bonuses.ngu import NguSettings
from repro.bonuses.noveld import NovelDSettings
from repro.bonuses.ride import RideSettings
from repro.bonuses.simhash import SimHashSettings
from repro.bonuses.snd import SndSettings
from repro.bonuses.visits import VisitSettings
from repro.bonuses.x_position import XPositionSettings
from repro.envs.spaces import Spaces
from repro.learners.networks import NaturePolicy
from repro.learners.policy import Policy, PolicySettings
from repro.papers.coex.bonus import CoexOracleSettings, CoexSettings
from repro.papers.curiosity.bonus import CuriositySettings
from repro.papers.curiosity.policy import BoundedPolicy, CuriosityPolicy
from repro.papers.icm.bonus import IcmSettings
from repro.papers.icm.policy import IcmPolicy
from repro.papers.pixelcnn.bonus import PixelCnnSettings
from repro.papers.rnd.bonus import RndSettings
from repro.papers.rnd.policy import RndPolicy
from repro.papers.robustify.policies import BackwardPolicy, StudentPolicy

BonusSettings = Annotated[
    RndSettings
    | IcmSettings
    | CuriositySettings
    | XPositionSettings
    | CoexSettings
    | CoexOracleSettings
    | PixelCnnSettings
    | CtsSettings
    | SimHashSettings
    | VisitSettings
    | NovelDSettings
    | E3bSettings
    | RideSettings
    | NguSettings
    | SndSettings
    | CustomBonusSettings,
    Field(discriminator="name"),
]

POLICY_CLASSES: dict[str, Callable[[PolicySettings, Spaces, int, torch.dtype], Policy]] = {
    "cnn": RndPolicy,
    "gru": RndPolicy,
    "backward": BackwardPolicy,
    "student": StudentPolicy,
    "icm": IcmPolicy,
    "curiosity": CuriosityPolicy,
    "bounded": BoundedPolicy,
    "nature": NaturePolicy,
}
