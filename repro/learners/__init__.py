"""The training loop and its components. `trainer.py` is the entry point.

collector.py    steps the environments and fills the `RolloutBuffer` of rollout.py
rewards.py      combines extrinsic and intrinsic rewards into streams, each with its own value head
on_policy.py    PPO and A2C, with the loss in objective.py and the advantages in returns.py
dqn.py          DQN, with the buffer in replay.py
"""
