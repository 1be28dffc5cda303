# The runs of `repro reproduce`, in priority order. The paper's value at `frames` is looked up in published.yaml.
#   name       with a seed, it names the run directory: NAME-seedN
#   command    `repro train` or `repro explore`, without seed=, frames=, minutes=, out=, threads= and device=
#   frames     where the run stops. A later entry with the same name and command extends the same run.
#   seeds      default: [0]
#   target     the minimum result that this project accepts at `frames`
#   hardware   cpu or gpu; default: both. A gpu entry whose command differs from the cpu entry's uses NAME-gpu-seedN.
#   matrix     one entry for each combination of these values, which replace {key} in name and command
entries:
  - name: rnd-montezuma
    hardware: cpu
    command: repro train paper=rnd env=montezuma policy=gru budget=paper num_envs=32
    frames: 100_000_000
    target: "1,900"
  - &rnd_gpu
    name: rnd-montezuma
    hardware: gpu
    command: repro train paper=rnd env=montezuma policy=gru budget=paper
    frames: 400_000_000
    target: "3,200"
  - {<<: *rnd_gpu, frames: 1_966_080_000, target: "6,500"}

  - name: robustify-montezuma
    command: repro train paper=robustify env=montezuma recipe=fast budget=paper
    frames: 135_000_000
    target: "45,000"
  - name: robustify-pitfall
    command: repro train paper=robustify env=pitfall recipe=fast budget=paper
    frames: 100_000_000
    target: "30,000"
  - name: robustify-mario
    command: repro train paper=robustify env=mario recipe=fast budget=paper
    frames: 28_000_000
    target: world 1 finished in half of the episodes
  - name: go-explore-pitfall
    command: repro explore env=pitfall weights=sweep search.batch=32 search.rollout_steps=40 search.repeat_probability=0.9 budget=paper
    frames: 30_000_000
    target: 60,000 and 255 rooms
  - name: go-explore-pitfall-nature
    command: repro explore env=pitfall cells=domain budget=paper
    frames: 1_000_000_000
    target: 255 rooms
  - name: go-explore-montezuma
    command: repro explore env=montezuma cells=domain levels=5 budget=paper
    frames: 1_000_000_000
    target: level 5
  - name: go-explore-montezuma-downscaled
    command: repro explore env=montezuma cells=downscaled refit=true budget=paper
    frames: 300_000_000
    target: "10,000"

  - name: icm-mario
    command: repro train paper=icm env=mario budget=paper
    frames: 18_000_000
    seeds: [0, 1, 2]
    target: 660 with skip=2
  - name: icm-doom
    command: repro train paper=icm env=doom budget=paper
    frames: 12_000_000
    target: "0.72"

  - &coex
    name: coex-montezuma
    hardware: cpu
    command: repro train paper=coex env=montezuma learner=a2c budget=paper
    frames: 100_000_000
    target: "2,000"
  - {<<: *coex, hardware: gpu, frames: 400_000_000, target: "5,300"}
  - name: coex-montezuma-ppo
    hardware: gpu
    command: repro train paper=coex env=montezuma learner=ppo budget=paper
    frames: 2_000_000_000
    target: "9,300"

  - name: pixelcnn-montezuma
    hardware: cpu
    command: repro train paper=pixelcnn env=montezuma learner=ppo budget=paper
    frames: 100_000_000
    target: "2,000"
  - name: pixelcnn-montezuma
    hardware: gpu
    command: repro train paper=pixelcnn env=montezuma learner=dqn budget=paper
    frames: 150_000_000
    target: "2,000"

  - &curiosity
    name: curiosity-mario
    hardware: cpu
    command: repro train paper=curiosity env=mario budget=paper
    frames: 50_000_000
    target: "4,100"
  - {<<: *curiosity, hardware: gpu, frames: 100_000_000}
  - name: curiosity-breakout
    hardware: gpu
    command: repro train paper=curiosity env=breakout budget=paper
    frames: 100_000_000
  - name: curiosity-{env}-{bonus}
    hardware: gpu
    matrix: {env: [mario, breakout], bonus: [pixels, vae, inverse_features]}
    command: repro train paper=curiosity env={env} bonus={bonus} budget=paper
    frames: 100_000_000

  - name: baseline-none
    hardware: cpu
    command: repro train paper=none bonus=none env=montezuma recipe=small budget=paper
    frames: 50_000_000
    seeds: [0, 1, 2]
  - name: baseline-{bonus}
    hardware: cpu
    matrix: {bonus: [rnd, snd, icm, coex, pixelcnn]}
    command: repro train paper=none bonus={bonus} env=montezuma recipe=small budget=paper
    frames: 50_000_000
    seeds: [0, 1, 2]
    target: 2,500 for the best bonus
  - name: baseline-{bonus}
    hardware: gpu
    matrix: {bonus: [none, rnd, snd, icm, coex, pixelcnn]}
    command: repro train paper=none bonus={bonus} env=montezuma recipe=grid budget=paper
    frames: 200_000_000
    seeds: [0, 1, 2]

  - &grid
    name: grid-{bonus}-{learner}-{env}
    hardware: cpu
    matrix:
      learner: [ppo, a2c]
      bonus: [none, rnd, icm, random_features, coex, pixelcnn]
      env: [montezuma, pitfall, mario]
    command: repro train paper=none bonus={bonus} learner={learner} env={env} recipe=small budget=paper
    frames: 10_000_000
  - {<<: *grid, hardware: gpu, frames: 100_000_000}
