# PPO as in RND's official code.
name: ppo
rollout_steps: 128
epochs: 4
minibatches: 4
shuffle: false # minibatches are fixed blocks of environments; true: random steps; games: random environments
gae_lambda: 0.95
clip_range: 0.1
clip_values: false
entropy_weight: 0.001
value_weight: 0.5 # on each stream's mean squared error
normalize_advantages: false # true: per minibatch; rollout: once per rollout
clip_rewards: true # replace each extrinsic reward with its sign
end_at_life_loss: false
at_time_limit: end # end, bootstrap or ignore
policy_start_frames: 0 # until then, only the bonus is trained
# name: adam, rmsprop, centered_rmsprop or soap
optimizer: {name: adam, learning_rate: 1.0e-4, epsilon: 1.0e-8, square_decay: 0.999, max_gradient_norm: null, l2_weight: 0.0}
