extends: random_features

bonus:
  name: inverse_features
