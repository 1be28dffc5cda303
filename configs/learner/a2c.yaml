# A2C with the Atari settings of OpenAI Baselines and a constant learning rate. RND's paper did not use it.
name: a2c
rollout_steps: 5
epochs: 1
minibatches: 1
shuffle: false
gae_lambda: 1.0
clip_range: null
clip_values: false # used only by PPO
entropy_weight: 0.01
value_weight: 0.5
normalize_advantages: false
clip_rewards: true
end_at_life_loss: false
at_time_limit: end # end, bootstrap or ignore
policy_start_frames: 0
# PyTorch adds epsilon outside the square root, so this is the square root of TensorFlow's 1e-5.
optimizer: {name: rmsprop, learning_rate: 7.0e-4, epsilon: 3.2e-3, square_decay: 0.99, max_gradient_norm: 0.5, l2_weight: 0.0}
