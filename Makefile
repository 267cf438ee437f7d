PYTHON ?= python3
BIN := .venv/bin
# Many tests mostly wait for a server, so more processes than cores are worth it.
JOBS ?= 4

.PHONY: demo test lint services chaos installs bench

demo: .venv/product  ## Run the main job on a small example, with no server
	$(BIN)/streamdedup run examples/news.jsonl --out out/demo --force
	$(BIN)/streamdedup report out/demo examples/news.jsonl --out out/demo/report.html --force
	@echo; echo "Alerts:"; cat out/demo/duplicates.jsonl
	@echo; echo "Tags of the first document:"; head -n 1 out/demo/keywords.jsonl
	@echo; echo "Open out/demo/report.html in a browser."

test: .venv/dev  ## All tests, with real Kafka and Redis
	$(BIN)/pytest --numprocesses $(JOBS) --dist worksteal

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

services: .venv/dev  ## Kafka and Redis on their usual ports, without Docker
	$(BIN)/python -m tests.services

chaos: .venv/dev  ## The long fault run, on one Redis and then on a cluster
	$(BIN)/python -m tests.chaos
	$(BIN)/python -m tests.chaos --cluster

installs: .venv/dev  ## The wheel, each extra, a git URL and the lowest versions, in new environments
	$(BIN)/python -m tests.installs

bench: .venv/bench  ## Beside the peers; give CORPUS=file.jsonl
	$(BIN)/python -m benchmarks.library $(CORPUS)
	$(BIN)/python -m benchmarks.worker $(CORPUS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/product: EXTRAS :=
.venv/dev: EXTRAS := [dev]
.venv/bench: EXTRAS := [dev,bench]
.venv/product .venv/dev .venv/bench: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.$(EXTRAS)'
	@touch $@
