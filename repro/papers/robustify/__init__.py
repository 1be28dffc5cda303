"""Robustification, Go-Explore's second phase: from demonstrations to a policy that scores under sticky actions.

Each recipe passes a curriculum to the environment and an objective to the shared PPO learner.

`recipe=paper` is the backward algorithm. Its citation, equations and departures are in backward.py.
    backward_curriculum.py    episodes that start from states of the demonstrations
    windows.py                the schedule of start points
    burn_in.py                the steps from which the recurrent state is recomputed

`recipe=fast` is our own method for one host, described in distillation.py.
    waypoints.py              a demonstration as a graph of waypoints
    waypoint_curriculum.py    short episodes along that graph, from the start states of start_states.py
    privileged_features.py    the RAM features of each game, which teacher.py reads

policies.py has the networks of both, and settings.py the checks of a run's other settings. The values are in
configs/paper/robustify.yaml and configs/recipe/fast.yaml.
"""
