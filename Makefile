PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed
# What starts on macOS and Windows; mypy follows their imports.
PORTABLE := cli/main cli/portable_run cli/recordings cli/history cli/explain pytest_entry probe/civitals_probe/unittest_patch
# `make bench BENCHMARKS=agent_cost` runs one.
BENCHMARKS := peers_cost suite_cost agent_cost scale_cost large_job_cost churn_cost output_cost explain_cost allocator_cost scrape_cost fleet_scale \
  node_cost jvm_cost diagnosis_accuracy gpu_accuracy real_accuracy guard_accuracy plan_accuracy fit_speed \
  why_cost why_accuracy

.PHONY: demo test lint bench docs dashboards jar lock

demo: $(VENV)/installed-runtime
	$(BIN)/civitals demo

# `make test ARGS=--slow` adds the QEMU guest, PyTorch and JAX on a fake GPU, other Pythons and the long cases.
test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# mypy and import-linter get the source laid out as it is installed, inside the `civitals` namespace.
lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p $(VENV)/layout/civitals
	ln -sfn $(CURDIR)/monitor $(VENV)/layout/civitals/monitor
	ln -sfn $(CURDIR)/exporters $(VENV)/layout/civitals/exporters
	cd $(VENV)/layout && ../bin/lint-imports --no-logo $(CURDIR)/pyproject.toml
	cd $(VENV)/layout && ../bin/mypy --config-file $(CURDIR)/pyproject.toml civitals
	for platform in darwin win32; do (cd $(VENV)/layout && ../bin/mypy --config-file $(CURDIR)/pyproject.toml \
	  --platform $$platform --cache-dir ../mypy-$$platform $(PORTABLE:%=civitals/monitor/%.py)) || exit; done
	cd deploy/grafana/source && MYPYPATH=$(CURDIR)/$(VENV)/layout $(CURDIR)/$(BIN)/mypy \
	  --config-file $(CURDIR)/pyproject.toml --cache-dir $(CURDIR)/$(VENV)/mypy .

bench: $(INSTALLED)
	for each in $(BENCHMARKS); do $(BIN)/python tests/benchmarks/$$each.py || exit; done

# Rewrites the output of the manual's examples, and the reference of the commands.
docs: $(INSTALLED)
	$(BIN)/pytest tests/docs --slow --update-golden

dashboards: $(INSTALLED)
	$(BIN)/python deploy/grafana/source/generate.py

jar: $(INSTALLED)
	$(BIN)/python tests/rigs/jvm_jar.py

lock:
	uv pip compile --universal --python-version 3.10 --no-header --no-annotate --extra dev pyproject.toml -o requirements.lock

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-runtime: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint requirements.lock --editable .
	touch $@

$(INSTALLED): pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[dev]'
	touch $@ $(VENV)/installed-runtime
