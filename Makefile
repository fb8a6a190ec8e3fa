# Each target does its own set-up, in a virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# onnxruntime reports its use to Microsoft unless told not to.
export ORT_DISABLE_TELEMETRY := 1

# Each "name>=version" among pyproject.toml's dependencies, as name==version.
FLOORS = $(shell sed -nE '/^dependencies/,/^]/ s/^ *"([^>]+)>=([0-9.]+).*/\1==\2/p' pyproject.toml)

.PHONY: demo test test-floors lint docs accuracy bench clean

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[rtx,test,lint]" $(PINS)
	touch $@

# `check` exits with 1 here: it finds what `repair` then fixes.
demo: $(VENV)/.installed
	mkdir -p build
	$(BIN)/onnxfix check sample_models/fcn_resnet18.onnx --trt 7.1 || [ $$? -eq 1 ]
	$(BIN)/onnxfix repair sample_models/fcn_resnet18.onnx --trt 7.1 -o build/fcn_resnet18.trt7.1.onnx

test: $(VENV)/.installed
	$(BIN)/pytest --quiet --numprocesses auto

# On the oldest Python and libraries that pyproject.toml allows.
test-floors:
	$(MAKE) PYTHON=python3.10 VENV=.venv-floors PINS="$(FLOORS)" test

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.installed
	$(BIN)/python -m onnxfix.report.reference
	$(BIN)/python -m tests.explain.predictions

# Options go in ARGS, as in `make accuracy ARGS="--trt 8.2 --sample 200"`.
accuracy: $(VENV)/.installed
	$(BIN)/python -m corpus $(ARGS)

# For some models only: make bench ARGS="--only DETR piper --runs 3"
bench: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable ".[bench]"
	$(BIN)/python benchmarks/run.py $(ARGS)

clean:
	rm -rf $(VENV) .venv-floors build *.egg-info
