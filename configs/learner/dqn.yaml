# DQN with the settings of Taiga et al. 2020 and the mixed Monte Carlo update of Bellemare et al. 2016.
name: dqn
rollout_steps: 16 # per environment, between update phases; the other step counts are totals over all environments
batch_size: 32
steps_per_update: 4
steps_per_target_copy: 10_000
replay_steps: 1_000_000
policy_start_frames: 200_000
final_epsilon: 0.01 # epsilon decays from 1
epsilon_decay_steps: 1_000_000
test_epsilon: 0.001
monte_carlo_weight: 0.1
double: false
clip_rewards: true
end_at_life_loss: false
# PyTorch adds epsilon outside the square root, so this is the square root of TensorFlow's 1e-5.
optimizer: {name: centered_rmsprop, learning_rate: 2.5e-4, epsilon: 3.2e-3, square_decay: 0.95, max_gradient_norm: null, l2_weight: 0.0}
