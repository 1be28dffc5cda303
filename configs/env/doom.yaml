# An episode of My Way Home is limited to one minute.
protocol: {max_frames: 2100}
