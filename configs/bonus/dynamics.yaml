# RND's forward-dynamics baseline: the predictor's input is the previous observation and the action, not the next image.
extends: rnd

bonus:
  name: dynamics
