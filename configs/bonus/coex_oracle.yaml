# CoEX with the position and the room read from RAM.
bonus:
  name: coex_oracle
  key: [x, y, scene, score]
  grid: 9
streams:
  extrinsic: {bonus: 1.0, clip: null}

variants:
  # Mario's score is the scroll distance in pixels, which would leak his position into the count key.
  - when: {env: mario}
    bonus: {key: [x, y, scene]}
