# ICM's baseline, which predicts pixels. The official code multiplies its loss by 600 to 1,000.
extends: icm

bonus: {name: icm_pixels, eta: 0.5, beta: null, width: null, optimizer: {max_gradient_norm: 0.05}}
