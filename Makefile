# Each target makes the virtual environment it needs. `demo` uses the base install, which has no torch.
PYTHON ?= python3

.PHONY: demo quick test lint floors figures

demo: .venv-demo/installed
	.venv-demo/bin/queryveil demo

# The path of a search, saved profiles, the command line and the docs. It starts no store server.
QUICK = tests/test_docs.py tests/test_client.py tests/cli tests/core tests/profile tests/live/test_path.py \
	tests/live/anchor/test_training.py tests/ingest/documents tests/ingest/test_corpus.py tests/ingest/test_texts.py tests/stores/test_urls.py tests/core/test_filters.py

quick: .venv/installed
	.venv/bin/pytest -q $(QUICK)

# Two processes of one thread each get more out of two cores than one process of two. But a fork goes wrong
# only where there are threads to lose, so the tests that are named for one run apart, with the default threads.
FORKS = fork or a_child

test: .venv/installed
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 .venv/bin/pytest -n 2 --dist loadfile -k 'not ($(FORKS))'
	env -u OMP_NUM_THREADS -u OPENBLAS_NUM_THREADS .venv/bin/pytest -k '$(FORKS)' \
		$$(find tests -name 'test_*fork*.py') $$(grep -rlE 'def test_\w*(fork|a_child)' tests --include 'test_*.py' --exclude '*fork*')

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# The tests, with every dependency at the oldest release that pyproject.toml and the other dependencies allow.
# The install fails if one cannot be had beside the test tools. On Linux, torch comes as a CUDA build of several GB.
FLOORS = --quiet --system-certs --python .venv-floors/bin/python

floors:
	$(PYTHON) -m venv --clear .venv-floors
	.venv-floors/bin/pip install --quiet --no-compile uv
	.venv-floors/bin/uv pip compile $(FLOORS) --resolution lowest-direct --extra all pyproject.toml \
		--annotation-style line --output-file .venv-floors/lowest.txt
	grep 'queryveil (pyproject.toml)' .venv-floors/lowest.txt >.venv-floors/floors.txt
	.venv-floors/bin/uv pip install $(FLOORS) --constraints .venv-floors/floors.txt --editable '.[dev]'
	.venv-floors/bin/pytest

# Measures again what benchmarks/results/ shows, and rewrites its tables. What is done is kept in figures/,
# so a stopped run goes on. DATA holds beir/ and text/; ONLY=headline picks benchmarks.
DATA ?= data
DEVICE ?= cpu

figures: .venv/installed
	.venv/bin/python -m benchmarks.figures --data $(DATA) --out figures --device $(DEVICE) $(ONLY)

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --no-compile --editable .
	touch $@

# torch is pinned here, and not in pyproject.toml, so that only the tests are held to one release.
# uv installs the rest: pip takes minutes to resolve so many clients.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile torch==2.13.0 uv
	.venv/bin/uv pip install --quiet --system-certs --python .venv/bin/python --editable '.[dev]'
	touch $@
