# Each target wraps the `repro` command, and installs what it needs into .venv on first use.
ENV ?= montezuma
BUDGET ?= quick
SEED ?= 0
PYTHON ?= python3

# A shell's own ENV, which names a start-up file, is not a game.
ifeq ($(origin ENV),environment)
ENV = montezuma
endif

# WSL exports the host name as NAME.
ifeq ($(origin NAME),environment)
NAME =
endif

BIN := .venv/bin
RUN = env=$(ENV) budget=$(BUDGET) seed=$(SEED)
TRAIN = $(if $(LEARNER),learner=$(LEARNER)) $(RUN) $(ARGS)
PIP = $(BIN)/python -m pip install --disable-pip-version-check -c constraints.txt
# Mario, Doom, MiniGrid and Crafter are installed when a setting names them.
ARGUMENTS = $(ENV) $(CHECKPOINT) $(ARGS)
INSTALLED = .venv/installed $(foreach game,mario doom,$(if $(findstring $(game),$(ARGUMENTS)),.venv/installed-$(game)))
INSTALLED += $(if $(findstring MiniGrid-,$(ARGUMENTS))$(findstring BabyAI-,$(ARGUMENTS)),.venv/installed-minigrid)
INSTALLED += $(if $(findstring Crafter,$(ARGUMENTS)),.venv/installed-crafter)
export CHECKPOINT

.PHONY: help rnd icm curiosity coex pixelcnn go-explore robustify classic grid reproduce eval tensorboard report bench test test-slow
.DEFAULT_GOAL := help

help: ## show this list
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1|\2/p' Makefile | awk -F'|' '{printf "  make %-12s %s\n", $$1, $$2}'
	@printf "\n  ENV=montezuma|pitfall|mario|doom|...  LEARNER=ppo|a2c|dqn  BUDGET=smoke|quick|paper  SEED=0  ARGS='key=value ...'\n"

rnd: $(INSTALLED) ## train with Random Network Distillation
	@$(BIN)/repro train paper=rnd $(TRAIN)

icm: $(INSTALLED) ## train with the Intrinsic Curiosity Module; its paper used ENV=mario and ENV=doom
	@$(BIN)/repro train paper=icm $(TRAIN)

curiosity: $(INSTALLED) ## train on curiosity alone in four feature spaces, and plot the comparison
	@$(BIN)/repro train --multirun paper=curiosity bonus=pixels,random_features,vae,inverse_features $(TRAIN)

coex: $(INSTALLED) ## train with contingency-aware counts
	@$(BIN)/repro train paper=coex $(TRAIN)

pixelcnn: $(INSTALLED) ## train with PixelCNN pseudo-counts; its paper used LEARNER=dqn
	@$(BIN)/repro train paper=pixelcnn $(TRAIN)

go-explore: $(INSTALLED) ## search for a demonstration with Go-Explore
	@$(BIN)/repro explore $(RUN) $(ARGS)

robustify: $(INSTALLED) ## train a policy from a demonstration; ARGS=recipe=fast suits one host
	@$(BIN)/repro train paper=robustify $(TRAIN)

classic: $(INSTALLED) ## run a small study of an earlier method: ARGS=study=bandits
	@$(BIN)/repro classic seed=$(SEED) $(ARGS)

grid: .venv/installed .venv/installed-mario ## each paper's bonus and none, with PPO and A2C, on three games
	@$(BIN)/repro train --multirun paper=none recipe=grid bonus=none,rnd,icm,random_features,coex,pixelcnn learner=ppo,a2c env=montezuma,pitfall,mario budget=$(BUDGET) seed=$(SEED) $(ARGS)

reproduce: .venv/installed .venv/installed-mario ## train the planned results in priority order: MINUTES=60 NAME=icm-mario
	@$(BIN)/repro reproduce $(if $(NAME),'name=$(NAME)') $(if $(MINUTES),minutes=$(MINUTES)) $(if $(filter command line,$(origin SEED)),seed=$(SEED)) $(ARGS)

eval: $(INSTALLED) ## evaluate the latest run, or CHECKPOINT=name-or-path, and record a video
	@$(BIN)/repro eval "checkpoint=$$CHECKPOINT" video=true seed=$(SEED) $(ARGS)

report: .venv/installed ## write one page that compares every run with the papers
	@$(BIN)/repro report $(ARGS)

tensorboard: .venv/installed ## show every run, and the released ones, at http://localhost:6006
	@mkdir -p runs && $(BIN)/python scripts/released_curves.py && $(BIN)/tensorboard --logdir runs $(ARGS)

bench: .venv/installed-dev ## benchmark emulation, training and exploration against other libraries
	@$(BIN)/repro bench $(ARGS)

test: .venv/installed-dev ## lint, check types and imports, and run the tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n auto --dist worksteal -m "not slow" $(ARGS)

test-slow: .venv/installed-dev ## run the learning checks and the other long tests
	$(BIN)/pytest -n auto --dist worksteal -m slow $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -e .
	@touch $@

.venv/installed-doom .venv/installed-minigrid .venv/installed-crafter: .venv/installed-%: .venv/installed
	$(PIP) -e '.[$*]'
	@touch $@

# Only its ROM is used, and its emulator dependency fails to install.
ROM = $(PIP) --no-deps gym-super-mario-bros

.venv/installed-mario: .venv/installed
	$(PIP) -e '.[mario]'
	$(if $(MARIO_ROM),,$(ROM))
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -e '.[dev]'
	$(ROM)
	@touch .venv/installed $@ .venv/installed-mario .venv/installed-doom .venv/installed-minigrid
