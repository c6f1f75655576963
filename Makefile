# Every target installs what it needs into .venv. EXTRA=gpu installs for CUDA instead.
PYTHON ?= python3
EXTRA ?= cpu
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --editable

.PHONY: demo demo-cct serve pictures test lint format install

demo: $(VENV)/.demo-$(EXTRA)
	$(BIN)/python -m demo.ready_made

demo-cct: $(VENV)/.demo-cct-$(EXTRA)
	$(BIN)/python -m demo.own_backbone

serve: $(VENV)/.serve-$(EXTRA)
	$(BIN)/fewshot serve $(ARGS)

pictures: $(VENV)/.demo-$(EXTRA)
	$(BIN)/python -m demo.pictures pictures

test: $(VENV)/.dev-$(EXTRA)
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/.dev-$(EXTRA)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev-$(EXTRA)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

install: $(VENV)/.serve-$(EXTRA)

$(VENV)/.created:
	@$(PYTHON) -c 'import sys; sys.exit("fewshot needs Python 3.11 or later: pass PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	@touch $@

$(VENV)/.serve-$(EXTRA): pyproject.toml $(VENV)/.created
	$(INSTALL) '.[$(EXTRA)]'
	@touch $@

$(VENV)/.demo-$(EXTRA) $(VENV)/.demo-cct-$(EXTRA) $(VENV)/.dev-$(EXTRA): $(VENV)/.%-$(EXTRA): pyproject.toml $(VENV)/.created
	$(INSTALL) '.[$(EXTRA)]' --group $*
	$(if $(filter dev,$*),$(BIN)/python -m pip install --quiet --no-deps --group peers)
	@touch $@
