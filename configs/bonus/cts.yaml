# The reward coefficient is that of the paper's DQN agent. Its A3C+ agent used 0.01.
bonus:
  name: cts
  side: 42
streams:
  extrinsic: {bonus: 0.05, clip: 1.0}
