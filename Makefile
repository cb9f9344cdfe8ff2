# Every target sets up .venv first. Pass Hydra overrides as ARGS: make train ARGS="seed=1"
PYTHON ?= python3
BIN := .venv/bin

.PHONY: train evaluate tensorboard test lint docs layout install

train: install
	$(BIN)/python train.py $(ARGS)

evaluate: install
	$(BIN)/python evaluate.py $(ARGS)

tensorboard: install
	$(BIN)/tensorboard --logdir outputs

test: install
	$(BIN)/python -m pytest $(ARGS)

lint: install layout
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/layout && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p tfpnp
	cd build/layout && PYTHONPATH=. ../../$(BIN)/lint-imports --config ../../pyproject.toml --no-cache

docs: install layout
	$(BIN)/mkdocs build --strict

# mypy, import-linter and the API reference read the installed layout, in which agents/, envs/ and conf/ are inside tfpnp/.
layout:
	rm -rf build/layout && mkdir -p build/layout && cp -r tfpnp build/layout/ && cp -r agents envs conf build/layout/tfpnp/

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
