"""Small studies of earlier exploration methods: bandits, tabular MDPs, UCT and deep RL on toy tasks."""
