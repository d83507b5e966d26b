# PyBullet has wheels only up to Python 3.11, so that one is preferred.
PYTHON ?= $(shell for p in python3.11 python3.10 python3; do $$p -c '' 2>/dev/null && echo $$p && break; done)
VENV ?= .venv
BIN := $(VENV)/bin
PYTHON312 ?= python3.12
WORK ?= outputs/nano
WORLD ?= outputs/world
EXPERT ?= outputs/expert
OBJECTS ?= ../shared/data/objects
PHOTOS ?= ../shared/data/photos
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --durations 10
GATE_TESTS := tests/safety tests/drivers tests/faults
LIVE_TESTS := tests/hardware/test_processes.py tests/console/test_console.py tests/console/test_page.py tests/console/test_page_recordings.py tests/station/test_daemon.py
# These load the backbone, train and export, or play many whole episodes. Short ones come last, so that both cores end together.
HEAVY_TESTS := $(wildcard tests/agent/test_jobs.py tests/agent/test_mcp.py tests/console/test_recording.py \
	$(patsubst %,tests/perception/test_%.py,everyday backbone look) \
	$(patsubst %,tests/vla/test_%.py,examples training export_guards base policy world_model own_data any_task) \
	$(patsubst %,tests/vla/test_%.py,meta_world lean data resuming scoring held_out planner cluster))
# Or each of the tests' many processes would compile this project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-heavy setup lint test-slow test-install test-platforms test-oldest test-lerobot bundle bundle-so101 base world-model backbone eyes expert metaworld figures figures-objects figures-planner figures-pushing figures-teleop figures-practice figures-agent figures-daemon beside-lerobot beside-act

demo: $(VENV)/.run
	$(BIN)/vla demo

# Tracing slows everything down, so only the gate's own tests count toward its coverage.
test: lint
	$(PYTEST) $(GATE_TESTS) --cov=vla_safety --cov-branch --cov-report=term-missing:skip-covered --cov-fail-under=100
	$(PYTEST) $(addprefix --ignore=,$(GATE_TESTS) $(HEAVY_TESTS) $(LIVE_TESTS)) -m 'not slow'

# Live tests run on the real clock, and need the machine to themselves.
test-heavy: $(VENV)/.dev
	$(PYTEST) --no-loadscope-reorder $(HEAVY_TESTS) -m 'not slow'
	$(BIN)/pytest $(LIVE_TESTS) -m 'not slow'

test-slow: $(VENV)/.dev
	$(BIN)/pytest -m slow

setup: $(VENV)/.dev

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The wheel and a git URL, each in a new environment without torch, away from the checkout.
test-install: $(VENV)/.dev
	tests/install.sh $(BIN)/python

# That macOS, Windows, a Raspberry Pi and a Jetson have a wheel of everything.
test-platforms: $(VENV)/.dev
	tests/platforms.sh $(BIN)

# The commands with the oldest versions that pyproject.toml allows, and an arm without PyBullet. It needs Python 3.10.
test-oldest: $(VENV)/.dev
	tests/oldest.sh $(BIN)

# LeRobot's own loader, checkpoints and robots with ours. It needs Python 3.12 and 6 GB.
test-lerobot: $(VENV)/.dev outputs/lerobot/.done
	LEROBOT_PYTHON=outputs/lerobot/bin/python $(BIN)/pytest -k with_lerobot

# Rebuilds the shipped bundle from nothing; run it again to resume. The corrections count twice.
bundle: $(VENV)/.dev
	$(BIN)/vla collect --out $(WORK)/data --episodes 2000 --seed 2000000
	$(BIN)/vla train --data $(WORK)/data --out $(WORK)/run --config nano
	$(BIN)/vla export --run $(WORK)/run --out $(WORK)/first
	$(BIN)/vla collect --out $(WORK)/corrections --episodes 600 --seed 2100000 --bundle $(WORK)/first
	$(BIN)/vla train --data $(WORK)/data --data $(WORK)/corrections --data $(WORK)/corrections \
		--out $(WORK)/tune --config nano-tune --init $(WORK)/first
	$(BIN)/vla export --run $(WORK)/tune --data $(WORK)/data --out vla/bundles/nano --overwrite --keep-frames

# Rebuilds the world model, and fits the monitor's thresholds to runs with the planner on and off.
world-model: $(VENV)/.dev
	$(BIN)/vla collect --experience play --out $(WORLD)/play --episodes 260 --seed 2200000
	$(BIN)/vla collect --experience obstacles --out $(WORLD)/obstacles --episodes 900 --seed 2400000
	$(BIN)/vla train world-model --data $(WORLD)/play --data $(WORLD)/obstacles --out $(WORLD)/run
	$(BIN)/vla export --run $(WORLD)/run --out vla/bundles/world --overwrite
	$(BIN)/vla collect --experience rollouts --out $(WORLD)/on --episodes 150 --seed 2300000
	$(BIN)/vla collect --experience rollouts --planner off --out $(WORLD)/off --episodes 50 --seed 2310000
	$(BIN)/vla train world-model --data $(WORLD)/play --data $(WORLD)/obstacles --out $(WORLD)/run \
		--held-out $(WORLD)/on --held-out $(WORLD)/off
	$(BIN)/vla export --run $(WORLD)/run --out vla/bundles/world

# Rebuilds the SO-101's, starting from the Panda's.
bundle-so101: $(VENV)/.dev
	$(BIN)/vla collect --rig sim-so101 --out outputs/so101/data --episodes 650 --seed 2000000
	$(BIN)/vla train --data outputs/so101/data --out outputs/so101/run --config nano-adapt --init vla/bundles/nano
	$(BIN)/vla export --run outputs/so101/run --out outputs/so101/first
	$(BIN)/vla collect --rig sim-so101 --out outputs/so101/more --episodes 250 --seed 2001000
	$(BIN)/vla collect --rig sim-so101 --out outputs/so101/corrections --episodes 450 --seed 2100000 --bundle outputs/so101/first
	$(BIN)/vla train --data outputs/so101/more --data outputs/so101/corrections --out outputs/so101/tune \
		--config nano-tune --steps 5000 --init outputs/so101/first
	$(BIN)/vla export --run outputs/so101/tune --data outputs/so101/more --out vla/bundles/nano-so101 --overwrite --keep-frames --lean

# Rebuilds the shipped `base`.
base: $(VENV)/.dev
	$(BIN)/vla collect --out outputs/base/data --episodes 480 --seed 2000000
	$(BIN)/vla train --data outputs/base/data --out outputs/base/run --config base-mini
	$(BIN)/vla export --run outputs/base/run --out outputs/base/first --lean
	$(BIN)/vla collect --out outputs/base/more --episodes 300 --seed 2001000
	$(BIN)/vla collect --experience openings --out outputs/base/openings --episodes 2489 --seed 2010000
	$(BIN)/vla train --data outputs/base/more --data outputs/base/openings --out outputs/base/tune \
		--config base-tune --init outputs/base/first
	$(BIN)/vla export --run outputs/base/tune --data outputs/base/more --out vla/bundles/base --overwrite --lean

# Rebuilds the backbone's weightless graphs, and the embeddings of its general words.
backbone: $(VENV)/.dev
	$(BIN)/python -m vla.export.backbone

# Rebuilds the small detector.
eyes: $(VENV)/.dev
	$(BIN)/vla collect --experience tables --out outputs/tables --episodes 1200 --seed 2600000
	$(BIN)/vla train eyes --data outputs/tables --out outputs/eyes-run
	$(BIN)/vla export --run outputs/eyes-run --out vla/bundles/eyes-panda --overwrite

# Rebuilds the action expert, from generated shapes on all three arms' tables.
expert: $(VENV)/.dev
	$(BIN)/vla collect --experience shapes --rig sim-panda --out $(EXPERT)/panda --episodes 640 --seed 3000000
	$(BIN)/vla collect --experience shapes --rig sim-so101 --out $(EXPERT)/so101 --episodes 420 --seed 3100000
	$(BIN)/vla collect --experience shapes --rig sim-ur5e --out $(EXPERT)/ur5e --episodes 280 --seed 3200000
	$(BIN)/vla train expert $(patsubst %,--data $(EXPERT)/%,panda so101 ur5e) --out $(EXPERT)/run
	$(BIN)/vla export --run $(EXPERT)/run --out vla/bundles/expert --overwrite

# Rebuilds the Meta-World bundle, and scores it.
metaworld: $(VENV)/.dev
	$(BIN)/vla collect --env metaworld --out outputs/metaworld/data
	$(BIN)/vla train --data outputs/metaworld/data --out outputs/metaworld/run --config benchmarks/metaworld/training.yaml
	$(BIN)/vla export --run outputs/metaworld/run --out benchmarks/metaworld/bundle --overwrite --lean
	$(BIN)/vla eval --env metaworld --bundle benchmarks/metaworld/bundle

# The Panda's figures in docs/results.md. Use an idle machine.
figures: $(VENV)/.dev
	for suite in standard swap unseen shifted absent delayed clutter; do $(BIN)/vla eval --suite $$suite || exit; done
	$(BIN)/vla eval --expert
	$(BIN)/vla eval --blank-images --planner off --episodes 100
	$(BIN)/vla bench
	$(BIN)/vla eval --planner off --json | $(BIN)/python benchmarks/gate_cost.py -
	$(BIN)/python benchmarks/real_time.py
	$(BIN)/python benchmarks/hostile.py

# Those of everyday objects. OBJECTS is a folder of scanned ones.
figures-objects: $(VENV)/.dev
	for rig in panda ur5e so101; do $(BIN)/vla eval --suite objects --objects $(OBJECTS) --rig sim-$$rig || exit; done
	for suite in shifted absent long; do $(BIN)/vla eval --suite objects-$$suite --objects $(OBJECTS) || exit; done
	for control in true-boxes middle; do $(BIN)/python benchmarks/expert_controls.py $$control $(OBJECTS) || exit; done

# The planner's and the monitor's.
figures-planner: $(VENV)/.dev
	mkdir -p $(WORLD)
	for mode in on off random; do \
		$(BIN)/vla eval --suite clutter --planner $$mode --json > $(WORLD)/clutter-$$mode.json || exit; \
		$(BIN)/vla eval --suite objects-clutter --objects $(OBJECTS) --planner $$mode --json > $(WORLD)/objects-$$mode.json || exit; \
	done
	for suite in clutter objects; do $(BIN)/python benchmarks/planner.py paired $(patsubst %,$(WORLD)/$$suite-%.json,on off random); done
	$(BIN)/vla eval --suite standard --seed 60 --json > $(WORLD)/standard-on.json
	$(BIN)/vla eval --suite disturbed --json > $(WORLD)/disturbed-on.json
	$(BIN)/python benchmarks/planner.py monitor $(patsubst %,$(WORLD)/%-on.json,clutter standard disturbed)
	for run in clutter-off objects-on; do $(BIN)/python benchmarks/planner.py monitor $(WORLD)/$$run.json; done
	for rig in ur5e so101 xarm; do $(BIN)/vla eval --suite objects-clutter --objects $(OBJECTS) --rig sim-$$rig || exit; done

# Those of pushing. The model-free control needs the play of `make world-model`.
figures-pushing: $(VENV)/.dev
	$(BIN)/vla eval --suite objects-push --objects $(OBJECTS) --seed 200
	$(BIN)/python benchmarks/pushing.py $(WORLD)/play --seed 100

# Those of handing over, of corrections, and of a new owner's day.
figures-teleop: $(VENV)/.dev
	$(BIN)/python benchmarks/switches.py
	$(BIN)/python benchmarks/corrections.py outputs/weak
	$(BIN)/python benchmarks/owners_day.py outputs/owner

# Those of practice and preferences.
figures-practice: $(VENV)/.dev
	$(BIN)/python benchmarks/practice.py outputs/knocked --seed 200 --objects $(OBJECTS)
	$(BIN)/python benchmarks/preferences.py outputs/drops --seed 200

# The agent's.
figures-agent: $(VENV)/.dev
	$(BIN)/python benchmarks/eyes.py
	$(BIN)/python benchmarks/sentences.py
	for rig in panda ur5e so101; do $(BIN)/vla eval --suite long --seed 200 --rig sim-$$rig || exit; done
	$(BIN)/vla eval --suite long --seed 200 --unchecked
	$(BIN)/vla eval --suite standard --planner off --layouts 8
	rm -f outputs/pass8.jsonl  # or an earlier agent's results would be resumed
	$(BIN)/python benchmarks/pass_k.py outputs/pass8.jsonl --seed 500 --requests 25
	$(BIN)/python benchmarks/empty_bowl.py --seed 200 --episodes 100
	$(BIN)/python benchmarks/show_once.py
	for size in 135M 360M 1.7B; do $(BIN)/python benchmarks/free_text.py HuggingFaceTB/SmolLM2-$$size-Instruct || exit; done

# The daemon's, and the page's. Use an idle machine.
figures-daemon: $(VENV)/.dev
	$(BIN)/python benchmarks/daemon_soak.py --picks 4
	$(BIN)/python benchmarks/daemon_load.py
	$(BIN)/python -m benchmarks.console_pictures

# Decision times beside LeRobot's ACT and SmolVLA. Use an idle machine.
beside-lerobot: $(VENV)/.dev outputs/lerobot/.done
	$(BIN)/python benchmarks/beside_lerobot.py outputs/lerobot/bin/python $(PHOTOS)

# ACT, trained by LeRobot: through the gate, and beside our recipe on five Meta-World tasks.
beside-act: $(VENV)/.dev outputs/lerobot/.done
	LEROBOT_PYTHON=outputs/lerobot/bin/python $(BIN)/python benchmarks/trained_act.py outputs/act
	LEROBOT_PYTHON=outputs/lerobot/bin/python $(BIN)/python benchmarks/beside_act.py outputs/beside-act

outputs/lerobot/.done:
	$(PYTHON312) -m venv outputs/lerobot
	outputs/lerobot/bin/pip install --quiet 'lerobot[dataset,diffusion,feetech,smolvla,training]==0.6.1'
	outputs/lerobot/bin/pip install --quiet --no-deps --editable .
	outputs/lerobot/bin/pip install --quiet fastapi uvicorn websockets msgpack pydantic typer rich
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "Python 3.10 or newer is needed: make PYTHON=...")'
	@$(PYTHON) -c 'import platform as p, sys; (sys.platform, p.machine()) == ("linux", "x86_64") \
		and sys.version_info < (3, 12) or print("PyBullet has no wheel for this Python: compiling it takes minutes.")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[sim]'
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m pip install --quiet --no-deps openpi-client  # for tests; its own pins hold NumPy back
	@touch $@ $(VENV)/.run
