# Burda, Edwards, Storkey and Klimov 2018, "Exploration by Random Network Distillation", arXiv:1810.12894.
# policy/cnn.yaml, learner/ppo.yaml and the extrinsic stream in train.yaml also hold this paper's settings.
defaults: {protocol: rnd, bonus: rnd}

paper:
  name: rnd
  frames: 1_966_080_000 # 30,000 rollouts
  num_envs: 128
  fewest_envs: 32
