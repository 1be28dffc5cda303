"""Exploration algorithms for small finite MDPs.

Each `run_*` agent is a generator that yields actions [runs]. Before resuming it, `mdp.run_agents` records the
transitions in the `TransitionStatistics` that the agent was given. In the equations, g is the discount.
"""
