PYTHON ?= python$(shell cat .python-version)
WORKERS ?= 2
BIN := .venv/bin
READY := .venv/.ready
# Without cached bytecode, importing torch and transformers takes twice as long.
unexport PYTHONDONTWRITEBYTECODE
# The notebooks are checked on a copy, so that they start from nothing and leave runs/demo alone.
FRESH := runs/nbval/notebooks
COPY := rm -rf runs/nbval && $(BIN)/excode init $(FRESH)
# Notebooks 3 to 8 run first, so that they use the fixed model hinglish-minilm, not the one that 2 trains.
ORDERED := $(FRESH)/0[3-8]*.ipynb $(FRESH)/0[12]*.ipynb

.PHONY: run lab test lint pytest nbval notebooks constraints

run: $(READY)  ## The demo study; ARGS="--profile paper" and the like pass through.
	$(BIN)/excode run $(ARGS)

lab: $(READY)  ## The notebooks in JupyterLab.
	$(BIN)/jupyter lab notebooks

test: lint pytest nbval

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest tests --numprocesses $(WORKERS) --dist worksteal

nbval: $(READY)
	$(COPY)
	$(BIN)/python -m pytest --nbval --nbval-current-env $(ORDERED)

notebooks: $(READY)  ## Save fresh outputs in the notebooks, after a change that is meant to alter them.
	$(COPY)
	EXCODE_DEVICE=cpu TQDM_DISABLE=1 HF_HUB_DISABLE_PROGRESS_BARS=1 $(BIN)/jupyter nbconvert --execute --inplace $(ORDERED) \
		--ExecutePreprocessor.record_timing=False --ExecutePreprocessor.store_widget_state=False
	cp $(FRESH)/*.ipynb notebooks

constraints:  ## Pin the newest versions that work together.
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip list --format freeze --exclude-editable --exclude pip --exclude setuptools | sed 's/+cpu$$//' > constraints.txt

$(READY): pyproject.toml constraints.txt .python-version
	@command -v $(PYTHON) >/dev/null || { echo "There is no $(PYTHON): install it, or give make PYTHON=its/path"; exit 1; }
	@[ "$$(.venv/bin/python -V 2>&1)" = "$$($(PYTHON) -V)" ] || rm -rf .venv  # It is another Python's.
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@
