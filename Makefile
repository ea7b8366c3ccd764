PYTHON ?= python3
BIN := .venv/bin
# Peers run where they cannot phone home.
OFFLINE := unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' --

.PHONY: demo test lint bench constraints

demo: .venv/.run
	$(BIN)/spanjudge demo $(ARGS)

test: .venv/.dev
	$(BIN)/pytest $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev .peers/mlflow/bin/mlflow
	$(OFFLINE) $(BIN)/python -m benchmarks.service mlflow --mlflow .peers/mlflow/bin/mlflow
	$(BIN)/python -m benchmarks.service backlog judge shapes stores

constraints: .venv/.dev
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --all-extras --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.run

.peers/mlflow/bin/mlflow:
	$(PYTHON) -m venv .peers/mlflow
	.peers/mlflow/bin/pip install --quiet mlflow==3.19.0
