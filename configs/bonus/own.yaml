# A custom bonus, selected by bonus=path/to/file.py. Like RND, it has a warm-up, a value head and normalized rewards.
bonus:
  name: own
  file: null
  code_sha256: null
  options: {} # keyword arguments for its constructor: +bonus.options.width=64
warmup_steps: 6400
streams:
  intrinsic: {game: 0.0, bonus: 1.0, clip: null, divide_by: return_spread, discount: 0.99, episodic: false, weight: 1.0}
