# Small images and a small policy, so that learning takes seconds. No paper used these settings.
protocol: {height: 44, width: 44, stack: 1, max_frames: 400}
policy: {channels: [8, 16, 64], trunk_width: 64, core_width: 64}
warmup_steps: 128
