# Everything installs into .tools and .venv inside the checkout.
BIN := .venv/bin
UV := .tools/bin/uv
STAGES := flows ingest modeling reporting sandbox sql

# Analysts' R and DBeaver may have these. The tests open the published database with each.
OLD_CLIENTS := build/duckdb-1.1 build/duckdb-1.4

.PHONY: install extras demo test test-extended lint docs benchmark

install: .venv/installed

extras: .venv/extras

demo: install
	$(BIN)/idtrail demo

test: install $(OLD_CLIENTS)
	$(BIN)/pytest -n 2 --dist worksteal -m "not extended"

test-extended: extras
	$(BIN)/pytest -n 2 --dist worksteal -m extended

# mypy and import-linter cannot follow setuptools' package-dir, so they read a tree of links
# laid out as the installed package is.
lint: extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	tree=$$(mktemp -d) && trap 'rm -rf "$$tree"' EXIT && \
	cp -Rs "$(CURDIR)/idtrail" "$$tree" && \
	for stage in $(STAGES); do cp -Rs "$(CURDIR)/$$stage" "$$tree/idtrail"; done && \
	cd "$$tree" && \
	"$(CURDIR)/$(BIN)/mypy" --config-file "$(CURDIR)/pyproject.toml" --cache-dir "$(CURDIR)/build/mypy" -p idtrail && \
	"$(CURDIR)/$(BIN)/lint-imports" "$(CURDIR)/pyproject.toml" --no-cache --no-logo

docs: install
	$(BIN)/python -c "from idtrail.sql import data_dictionary; print(data_dictionary(), end='')" > docs/tables.md
	$(BIN)/python -c "from idtrail.flows.deployments import prefect_yaml; print(prefect_yaml(), end='')" > prefect.yaml

benchmark: extras build/peers build/torch
	$(BIN)/python -m benchmarks

build/torch: | .venv/installed
	$(UV) pip install --quiet --python $(BIN)/python --target $@ "torch==2.*" "transformers==5.*"

build/peers: | .venv/installed
	$(UV) venv --quiet --python $(BIN)/python $@
	$(UV) pip install --quiet --python $@/bin/python "pyinaturalist-convert[db]==0.9.1" "python-dwca-reader==0.17.*" pandas pyarrow

build/elapid: | .venv/installed
	$(UV) venv --quiet --python $(BIN)/python $@
	$(UV) pip install --quiet --python $@/bin/python "elapid==1.0.4"

# DuckDB 1.1 has no build for Python 3.14. uv fetches an older Python where the machine has none.
build/duckdb-%: | .venv/installed
	$(UV) venv --quiet --no-project --python ">=3.9,<3.14" $@
	$(UV) pip install --quiet --python $@/bin/python "duckdb==$*.*"

$(UV):
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/installed: pyproject.toml | $(UV)
	$(UV) sync --quiet --inexact
	touch $@

.venv/extras: .venv/installed
	$(UV) sync --quiet --all-extras
	touch $@
