# Results from the literature. This project measured none of them.

# A result is a score under the overrides in `recipe`. A game's fields override those of its result.
#   variant       which of the paper's variants this is; it labels the score in the scoreboard
#   statistic     final mean or maximum over training, of the mean over training episodes; or evaluation mean
#   approximate   the score is read from a plot
#   curve         rows of [millions of frames, score, rooms if known], read from a plot to within 5% (RND) or 10%
#   second_hand   where the value was read, if not in the source itself
#   departure     why our settings may differ from the paper's
#   learner       the paper's learner; the result is also shown for other learners, with a note
#   scored_with   the fields of the protocol that the paper changed for evaluation
#   transfer      the same policy's scores on other levels
#   statement     replaces the score in prose, where there is no reliable one; `brief` replaces it in a table
#   scoreboard    replacement fields, where the scoreboard compares with another variant
results:
  - method: backward algorithm, Nature version
    variant: downscaled cells
    recipe: paper=robustify
    source: arXiv:2004.12919
    statistic: final mean
    num_envs: 272
    frames: 10_000_000_000
    games:
      montezuma:
        score: 43791
        scoreboard: {score: 1731645, variant: domain cells} # as in the released demonstrations
        caveat: From ten demonstrations found with downscaled cells; with domain cells, 1,731,645.
      pitfall:
        score: 6954
        scoreboard: {score: 102571, variant: domain cells, frames: 15_000_000_000}
        caveat: From ten demonstrations found with downscaled cells; with domain cells and 15B frames, 102,571.
  - method: RND, CNN policy
    variant: CNN
    recipe: paper=rnd
    source: the ICLR 2019 submission of arXiv:1810.12894
    statistic: final mean
    num_envs: 128
    frames: 1_970_000_000
    games:
      gravitar: {score: 2217}
      montezuma:
        statement: >-
          below the 8,152 of policy=gru at 1.97B frames. An early version's 11,347, and the curve here, came from older
          code, and the authors could not repeat them.
        brief: 8,152 with the GRU
        scoreboard: {score: 8152, variant: GRU}
        curve: [[50, 100, 3], [100, 450, 6], [200, 1700, 10], [400, 5500, 14], [800, 7600, 18], [1970, 11300, 21]]
      pitfall: {score: -2}
      private_eye: {score: 10117}
      solaris: {score: 1050}
      venture: {score: 1878, curve: [[100, 1000], [200, 1450], [400, 1700], [800, 1800], [1970, 1880]]}
  - method: RND, GRU policy
    variant: GRU
    recipe: paper=rnd policy=gru
    source: arXiv:1810.12894
    statistic: final mean
    num_envs: 128
    frames: 1_970_000_000
    games:
      gravitar: {score: 3906}
      montezuma:
        score: 8152
        curve: [[50, 150, 3], [100, 600, 5], [200, 2000, 10], [400, 4000, 14], [800, 4900, 18], [1970, 8150, 21]]
      pitfall: {score: -3}
      private_eye: {score: 8666}
      solaris: {score: 3282}
      venture: {score: 1859}
  - method: RND, GRU policy
    variant: GRU, 32 environments
    recipe: paper=rnd policy=gru
    source: arXiv:1810.12894; the curve is from its ICLR 2019 submission
    statistic: final mean
    num_envs: 32
    frames: 1_600_000_000
    games:
      montezuma: {score: 7570, curve: [[50, 850, 6], [100, 2400, 9], [200, 3700, 11], [400, 4900, 14.5]]}
  - method: PPO, CNN policy
    variant: CNN
    recipe: paper=rnd bonus=none
    source: the ICLR 2019 submission of arXiv:1810.12894
    statistic: final mean
    num_envs: 128
    frames: 1_970_000_000
    games:
      gravitar: {score: 2370}
      montezuma: {score: 1797}
      pitfall: {score: 0}
      private_eye: {score: 100}
      solaris: {score: 1495}
      venture: {score: 0}
  - method: PPO, GRU policy
    variant: GRU
    recipe: paper=rnd bonus=none policy=gru
    source: arXiv:1810.12894
    statistic: final mean
    num_envs: 128
    frames: 1_970_000_000
    games:
      gravitar: {score: 3426}
      montezuma: {score: 2497}
      pitfall: {score: 0}
      private_eye: {score: 105}
      solaris: {score: 3387}
      venture: {score: 0}
  - method: Dynamics bonus, CNN policy
    variant: dynamics bonus, CNN
    recipe: paper=rnd bonus=dynamics
    source: the ICLR 2019 submission of arXiv:1810.12894
    statistic: final mean
    num_envs: 128
    frames: 1_700_000_000
    games:
      gravitar: {score: 2600}
      montezuma: {score: 400}
      pitfall: {score: -2}
      private_eye: {score: 27}
      solaris: {score: 560}
      venture: {score: 1800}
  - method: Dynamics bonus, GRU policy
    variant: dynamics bonus, GRU
    recipe: paper=rnd bonus=dynamics policy=gru
    source: arXiv:1810.12894
    statistic: final mean
    num_envs: 128
    frames: 1_970_000_000
    games:
      gravitar: {score: 3371}
      montezuma: {score: 400}
      pitfall: {score: 0}
      private_eye: {score: 33}
      solaris: {score: 3246}
      venture: {score: 1712}

  # Mario's budget is given in iterations, which are taken to be steps. Doom's scores are success rates.
  - &icm_mario
    method: ICM with A3C, no game reward
    variant: A3C
    recipe: paper=icm
    source: arXiv:1705.05363
    statistic: evaluation mean
    scored_with: {skip: 2} # no action repeat; its environment advances 2 frames per step
    num_envs: 20
    frames: 18_000_000
    games:
      mario: {score: 711, transfer: {mario_1_2: 31.9, mario_1_3: 319.3}}
      mario_1_2: {score: 399.7, caveat: 455.5 at 42M frames.}
      mario_1_3: {score: 11.8, caveat: 42.2 at 60M frames.}
  - <<: *icm_mario
    method: ICM with A3C, fine-tuned from level 1-1
    variant: A3C, fine-tuned
    recipe: paper=icm init=icm-mario
    games: {mario_1_2: {score: 466}, mario_1_3: {score: 97.5}}
  - &icm_doom
    method: ICM with A3C
    variant: A3C
    recipe: paper=icm
    source: arXiv:1705.05363
    statistic: final mean
    approximate: true
    num_envs: 20
    frames: 36_000_000
    games:
      doom: {score: 1.0, curve: [[8, 0.2], [12, 0.9], [16, 1.0], [36, 1.0]]}
      doom_sparse: {score: 1.0, curve: [[9.2, 0], [12, 0.33], [20, 0.67], [28, 1.0], [36, 1.0]]}
      doom_very_sparse: {frames: 40_000_000, score: 0.66, curve: [[24, 0], [28, 0.6], [40, 0.66]]}
      doom_sparse_noisy: {frames: 80_000_000, score: 1.0, curve: [[42, 0], [48, 0.2], [56, 0.8], [64, 1.0], [80, 1.0]]}
  - <<: *icm_doom
    method: ICM-pixels with A3C
    variant: A3C, pixels
    recipe: paper=icm bonus=icm_pixels
    games:
      doom: {score: 1.0, curve: [[12, 0.4], [16, 0.65], [22, 1.0], [36, 1.0]]}
      doom_sparse: {score: 1.0, curve: [[14.8, 0], [17.2, 0.67], [22, 1.0], [36, 1.0]]}
      doom_very_sparse: {frames: 40_000_000, score: 0}
      doom_sparse_noisy: {frames: 80_000_000, score: 0.6, curve: [[40, 0], [48, 0.2], [64, 0.2], [80, 0.6]]}
  - <<: *icm_doom
    method: A3C
    variant: A3C
    recipe: paper=icm bonus=none
    games:
      doom: {score: 0.7, curve: [[12, 0.25], [24, 0.7], [36, 0.7]]}
      doom_sparse: {score: 0}
      doom_very_sparse: {frames: 40_000_000, score: 0}

  - &curiosity
    method: curiosity alone, random features
    variant: random features
    recipe: paper=curiosity bonus=random_features
    source: arXiv:1808.04355, figure 2
    statistic: final mean
    approximate: true
    num_envs: 128
    frames: 400_000_000
    games:
      beam_rider: {score: 1800, curve: [[25, 1000], [50, 1550], [100, 1650], [200, 1800], [400, 1800]]}
      breakout: {score: 180, curve: [[10, 20], [25, 45], [50, 125], [100, 165], [200, 190], [400, 180]]}
      mario: {score: 5500, curve: [[10, 1200], [25, 2400], [50, 5200], [100, 5100], [200, 5400], [400, 5500]]}
      montezuma: {score: 250, curve: [[25, 0], [50, 0], [100, 0], [200, 130], [400, 250]]}
      pong: {score: -5.5, curve: [[10, -15], [25, -6], [50, -2], [100, -2.5], [200, -4], [400, -5.5]]}
      qbert: {score: 3900, curve: [[25, 1350], [50, 3000], [100, 3900], [200, 3200], [400, 3900]]}
      riverraid: {score: 4400, curve: [[25, 2600], [50, 3600], [100, 3850], [200, 4100], [400, 4400]]}
      seaquest: {score: 440, curve: [[25, 340], [50, 340], [100, 300], [200, 350], [400, 440]]}
      space_invaders: {score: 590, curve: [[25, 280], [50, 340], [100, 430], [200, 510], [400, 590]]}
  - <<: *curiosity
    method: curiosity alone, inverse-dynamics features
    variant: inverse-dynamics features
    recipe: paper=curiosity bonus=inverse_features
    games:
      beam_rider: {score: 1700, curve: [[50, 2500], [100, 2400], [400, 1700]]}
      breakout: {score: 90, curve: [[50, 35], [100, 70], [400, 90]]}
      mario: {score: 4200, curve: [[50, 1500], [100, 3200], [400, 4200]]}
      montezuma: {score: 0, curve: [[50, 0], [100, 0], [400, 0]]}
      pong: {score: -4, curve: [[50, -6], [100, -7.5], [400, -4]]}
      qbert: {score: 4700, curve: [[50, 3400], [100, 4300], [400, 4700]]}
      riverraid: {score: 5250, curve: [[50, 2550], [100, 3200], [400, 5250]]}
      seaquest: {score: 520, curve: [[50, 360], [100, 390], [400, 520]]}
      space_invaders: {score: 640, curve: [[50, 480], [100, 700], [400, 640]]}
  - <<: *curiosity
    method: curiosity alone, VAE features
    variant: VAE features
    recipe: paper=curiosity bonus=vae
    games:
      beam_rider: {score: 3300, curve: [[50, 2000], [100, 3500], [400, 3300]]}
      breakout: {score: 210, curve: [[50, 15], [100, 35], [400, 210]]}
      mario: {score: 5200, curve: [[50, 3500], [100, 4400], [400, 5200]]}
      montezuma: {score: 75, curve: [[50, 20], [100, 50], [400, 75]]}
      pong: {score: -19, curve: [[50, -15], [100, -15], [400, -19]]}
      qbert: {score: 2600, curve: [[50, 2700], [100, 2700], [400, 2600]]}
      riverraid: {score: 4800, curve: [[50, 3400], [100, 4100], [400, 4800]]}
      seaquest: {score: 430, curve: [[50, 390], [100, 460], [400, 430]]}
      space_invaders: {score: 750, curve: [[50, 400], [100, 490], [400, 750]]}
  - <<: *curiosity
    method: curiosity alone, pixels
    variant: pixels
    recipe: paper=curiosity bonus=pixels
    games:
      beam_rider: {score: 1050, curve: [[100, 1100], [400, 1050]]}
      breakout: {score: 1, curve: [[100, 2], [400, 1]]}
      mario: {score: 3100, curve: [[100, 2500], [400, 3100]]}
      pong: {score: -19, curve: [[100, -16], [400, -19]]}
      qbert: {score: 250, curve: [[100, 450], [400, 250]]}
      riverraid: {score: 240, curve: [[100, 300], [400, 240]]}
      seaquest: {score: 210, curve: [[100, 240], [400, 210]]}
      space_invaders: {score: 420, curve: [[100, 370], [400, 420]]}

  - &coex
    method: CoEX with A2C
    variant: A2C
    recipe: paper=coex learner=a2c
    source: arXiv:1811.01483
    second_hand: reading notes
    statistic: maximum over training
    departure: its learning rates and its A2C protocol are not known
    num_envs: 16
    frames: 400_000_000
    games:
      freeway: {score: 34.0}
      frostbite: {score: 4260}
      hero: {score: 36827}
      montezuma: {score: 6635}
      private_eye: {score: 5316}
      qbert: {score: 23962}
      seaquest: {score: 5169}
      venture: {score: 204}
  - <<: *coex
    method: CoEX with A2C, position from RAM
    variant: A2C, position from RAM
    recipe: paper=coex learner=a2c bonus=coex_oracle
    games:
      freeway: {score: 34.0}
      frostbite: {score: 4418}
      hero: {score: 36765}
      montezuma: {score: 6600}
      private_eye: {score: 24296}
      qbert: {score: 24422}
      seaquest: {score: 6113}
      venture: {score: 1100}
  - <<: *coex
    method: SimHash with A2C
    variant: A2C, SimHash
    recipe: paper=coex learner=a2c bonus=simhash
    games:
      freeway: {score: 0.0}
      frostbite: {score: 829}
      hero: {score: 28181}
      montezuma: {score: 412}
      private_eye: {score: 276}
      qbert: {score: 18180}
      seaquest: {score: 2177}
      venture: {score: 31}
  - <<: *coex
    method: A2C
    variant: A2C
    recipe: paper=coex learner=a2c bonus=none
    games:
      freeway: {score: 7.2}
      frostbite: {score: 1099}
      hero: {score: 34352}
      montezuma: {score: 13}
      private_eye: {score: 574}
      qbert: {score: 19620}
      seaquest: {score: 2401}
      venture: {score: 0}
  - &coex_ppo
    <<: *coex
    method: CoEX with PPO
    variant: PPO
    recipe: paper=coex learner=ppo
    departure: its learning rates are not known
    num_envs: 128
    frames: 2_000_000_000
    games:
      freeway: {score: 34.0}
      frostbite: {score: 9076}
      hero: {score: 36664}
      montezuma: {score: 11618}
      private_eye: {score: 11000}
      qbert: {score: 22647}
      seaquest: {score: 11794}
      venture: {score: 1916}
  - <<: *coex_ppo
    method: PPO
    variant: PPO
    recipe: paper=coex learner=ppo bonus=none
    games:
      freeway: {score: 34.0}
      frostbite: {score: 7340}
      hero: {score: 36263}
      montezuma: {score: 29}
      private_eye: {score: 942}
      qbert: {score: 19980}
      seaquest: {score: 2806}
      venture: {score: 1875}

  - &pixelcnn
    method: PixelCNN counts with DQN
    variant: DQN
    recipe: paper=pixelcnn
    learner: dqn
    source: arXiv:1703.01310, table 2
    second_hand: the EFF's AI metrics
    statistic: maximum over training
    num_envs: 1
    frames: 150_000_000
    games:
      freeway: {score: 31.7}
      gravitar: {score: 859.1}
      montezuma: {score: 2514.3}
      pitfall: {score: 0.0}
      private_eye: {score: 15806.5}
      solaris: {score: 5501.5}
      venture: {score: 1356.25}
  - <<: *pixelcnn
    method: CTS counts with DQN
    variant: DQN, CTS
    recipe: paper=pixelcnn bonus=cts
    games:
      freeway: {score: 31.7}
      gravitar: {score: 498.3}
      montezuma: {score: 3705.5, caveat: "arXiv:1606.01868 has means of 2,461 at 50M frames and 3,439 at 100M."}
      pitfall: {score: 0.0}
      private_eye: {score: 8358.7}
      solaris: {score: 2863.6}
      venture: {score: 82.2}

# The scoreboard's name for each value of `paper`.
titles: {rnd: RND, icm: ICM, curiosity: Curiosity, coex: CoEX, pixelcnn: PixelCNN, robustify: Go-Explore policy}

# Recipes that are this project's methods. No paper reports them, so no list of differing settings is shown either.
# Each key names both the recipe and the section of the settings that it fills.
#   games   where `repro explore` suggests the recipe
unpublished_recipes:
  fast: {games: [montezuma, pitfall, mario, maze]}

# Scores of a random policy and of a human tester on the 57 standard games, as tabulated by DeepMind in DQN Zoo.
random_and_human:
  alien: [227.8, 7127.7]
  amidar: [5.8, 1719.5]
  assault: [222.4, 742.0]
  asterix: [210.0, 8503.3]
  asteroids: [719.1, 47388.7]
  atlantis: [12850.0, 29028.1]
  bank_heist: [14.2, 753.1]
  battle_zone: [2360.0, 37187.5]
  beam_rider: [363.9, 16926.5]
  berzerk: [123.7, 2630.4]
  bowling: [23.1, 160.7]
  boxing: [0.1, 12.1]
  breakout: [1.7, 30.5]
  centipede: [2090.9, 12017.0]
  chopper_command: [811.0, 7387.8]
  crazy_climber: [10780.5, 35829.4]
  defender: [2874.5, 18688.9]
  demon_attack: [152.1, 1971.0]
  double_dunk: [-18.6, -16.4]
  enduro: [0.0, 860.5]
  fishing_derby: [-91.7, -38.7]
  freeway: [0.0, 29.6]
  frostbite: [65.2, 4334.7]
  gopher: [257.6, 2412.5]
  gravitar: [173.0, 3351.4]
  hero: [1027.0, 30826.4]
  ice_hockey: [-11.2, 0.9]
  jamesbond: [29.0, 302.8]
  kangaroo: [52.0, 3035.0]
  krull: [1598.0, 2665.5]
  kung_fu_master: [258.5, 22736.3]
  montezuma_revenge: [0.0, 4753.3]
  ms_pacman: [307.3, 6951.6]
  name_this_game: [2292.3, 8049.0]
  phoenix: [761.4, 7242.6]
  pitfall: [-229.4, 6463.7]
  pong: [-20.7, 14.6]
  private_eye: [24.9, 69571.3]
  qbert: [163.9, 13455.0]
  riverraid: [1338.5, 17118.0]
  road_runner: [11.5, 7845.0]
  robotank: [2.2, 11.9]
  seaquest: [68.4, 42054.7]
  skiing: [-17098.1, -4336.9]
  solaris: [1236.3, 12326.7]
  space_invaders: [148.0, 1668.7]
  star_gunner: [664.0, 10250.0]
  surround: [-10.0, 6.5]
  tennis: [-23.8, -8.3]
  time_pilot: [3568.0, 5229.2]
  tutankham: [11.4, 167.6]
  up_n_down: [533.4, 11693.2]
  venture: [0.0, 1187.5]
  video_pinball: [16256.9, 17667.9]
  wizard_of_wor: [563.5, 4756.5]
  yars_revenge: [3092.9, 54576.9]
  zaxxon: [32.5, 9173.3]

# The exploration phase of Go-Explore's Nature paper (arXiv:2004.12919), by cells and game.
# `metric` is the key of summary.json that is compared with `value`.
explorations:
  domain:
    montezuma: {metric: levels_finished, value: 3, brief: 3 levels, statement: level 3 finished within 1B frames}
    pitfall: {metric: rooms, value: 255, brief: 255 rooms, statement: all 255 rooms within 1B frames}
  downscaled:
    montezuma:
      metric: score_finished
      value: 24758
      brief: "24,758"
      statement: 24,758 in the best finished episode at 2B frames (mean of 50 runs)
