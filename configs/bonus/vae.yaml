extends: random_features

bonus:
  name: vae
