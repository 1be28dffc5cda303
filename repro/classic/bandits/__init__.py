"""Multi-armed bandit algorithms.

Each `run_*` algorithm is a generator that yields the arms to pull, [runs]. Before resuming it, `testbed.run_bandits`
records the rewards in the `ArmStatistics` that the algorithm was given.
"""
