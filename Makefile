# Every target sets up .venv first. Pass Hydra overrides as ARGS: make train ARGS="seed=1"
PYTHON ?= python3
BIN := .venv/bin

.PHONY: train evaluate tensorboard test lint install

train: install
	$(BIN)/python train.py $(ARGS)

evaluate: install
	$(BIN)/python evaluate.py $(ARGS)

tensorboard: install
	$(BIN)/tensorboard --logdir outputs

test: install
	$(BIN)/python -m pytest $(ARGS)

# mypy and import-linter read the installed layout, in which agents/ and envs/ are inside tfpnp/.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/lint && mkdir -p build/lint && cp -r tfpnp build/lint/ && cp -r agents envs conf build/lint/tfpnp/
	cd build/lint && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p tfpnp
	cd build/lint && PYTHONPATH=. ../../$(BIN)/lint-imports --config ../../pyproject.toml --no-cache

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
