PYTHON ?= python3
VENV := .venv
# DVC starts each stage with the `python` on PATH.
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

.PHONY: run test lint

run: $(VENV)/installed
	@test -e .git || git init --quiet
	$(VENV)/bin/dvc repro
	@echo; cat reports/summary.txt

# Threads that spin while they wait would take the other test process's core.
test: $(VENV)/installed-dev
	OMP_WAIT_POLICY=PASSIVE $(VENV)/bin/pytest --numprocesses 2 --dist worksteal

lint: $(VENV)/installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# A test needs trackers, whose dependency opencv-python would overwrite the `opencv` extra's cv2.
$(VENV)/installed-dev: EXTRAS := [dev]
$(VENV)/installed $(VENV)/installed-dev: pyproject.toml constraints.txt
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	@$(VENV)/bin/python -c 'import sys; sys.exit(sys.version_info < (3, 15))' || { echo \
	  "$(VENV) needs Python 3.15 or newer. Delete it, and run make with PYTHON=python3.15." >&2; exit 1; }
	$(VENV)/bin/pip install --constraint constraints.txt --editable '.$(EXTRAS)'
	$(if $(EXTRAS),$(VENV)/bin/pip install --constraint constraints.txt --no-deps trackers)
	touch $(sort $(VENV)/installed $@)
