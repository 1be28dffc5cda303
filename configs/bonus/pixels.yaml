extends: random_features

bonus:
  name: pixels
