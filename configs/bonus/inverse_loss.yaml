# The intrinsic reward is the loss of ICM's inverse model. The value of eta is this project's.
extends: icm

bonus: {name: inverse_loss, beta: null}
