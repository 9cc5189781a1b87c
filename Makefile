# Each target creates .venv and installs what it needs. None needs a GPU.

PYTHON ?= python3
VENV := $(CURDIR)/.venv
export PATH := $(VENV)/bin:$(PATH)

JOBS ?= $(shell nproc)
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(JOBS)
ifneq ($(shell command -v ccache),)
export CMAKE_CXX_COMPILER_LAUNCHER ?= ccache
export CMAKE_CUDA_COMPILER_LAUNCHER ?= ccache
endif

BUILD := build/wheel
WERROR ?= OFF
TESTS := OFF

SOURCE_DIRS := registry ops backends bindings tests examples benchmarks
# The records of releases are sealed, so no tool may rewrite them or ask for that.
sources = $(shell find $(SOURCE_DIRS) -name '*.$(1)' -not -path 'tests/releases/*')

.PHONY: demo test test-packaging test-frameworks test-sanitized compile-cuda lint tidy format \
	docs install refresh clean

demo: install  ## Run the operators on a generated street. ARGS="scan.ply --device cuda" for yours.
	python -m voxops demo $(ARGS)

test: TESTS := ON
test: install $(VENV)/check.txt  ## GoogleTest and pytest. GPU tests skip where there is none.
	ctest --test-dir $(BUILD) --output-on-failure
	python -m pytest $(ARGS)

test-packaging: install $(VENV)/check.txt  ## Build backends and C++ programs against voxops.
	python -m pytest tests/packaging

FRAMEWORKS := $(CURDIR)/build/frameworks
test-frameworks:  ## Train and predict with stock mmdetection3d, in an environment of its own.
	$(MAKE) install $(FRAMEWORKS)/frameworks.txt VENV=$(FRAMEWORKS) BUILD=$(FRAMEWORKS)/build
	$(FRAMEWORKS)/bin/python -m voxops enable
	$(FRAMEWORKS)/bin/python -m pytest tests/frameworks $(ARGS)

test-sanitized: $(VENV)/build.txt  ## GoogleTest under AddressSanitizer and UBSan, without CUDA.
	cmake -S . -B build/sanitized -G Ninja -DPython_EXECUTABLE=$(VENV)/bin/python \
		-DCMAKE_BUILD_TYPE=None -DVOXOPS_BUILD_TESTS=ON -DCMAKE_CXX_FLAGS="$(SANITIZE)"
	cmake --build build/sanitized --target test_cpu test_portable test_sim test_registry
	ctest --test-dir build/sanitized --output-on-failure --tests-regex 'test_(cpu|portable|sim|registry)'
SANITIZE := -g1 -fsanitize=address,undefined -fno-sanitize-recover=all

# Where there is a GPU, NVIDIA's compiler comes with the environment, and no toolkit is needed.
COMPILER := $(if $(shell nvidia-smi --list-gpus 2>/dev/null | grep ^GPU),compiler)

install: $(VENV)/build.txt $(COMPILER:%=$(VENV)/%.txt)
	python -m pip install --no-build-isolation --no-deps --force-reinstall --verbose . \
		-Cbuild-dir=$(BUILD) -Ccmake.define.VOXOPS_BUILD_TESTS=$(TESTS) \
		-Ccmake.define.VOXOPS_WERROR=$(WERROR) -Clogging.level=WARNING \
		-Ccmake.define.CMAKE_INSTALL_MESSAGE=NEVER

refresh:  ## After `make test`: compile what has changed, and install it without a new wheel.
	cmake --build $(BUILD)
	cmake --install $(BUILD) --prefix $(PACKAGE)
	cp -r bindings/python/. $(dir $(PACKAGE))
PACKAGE = $(wildcard $(VENV)/lib/python3*/site-packages/voxops)

compile-cuda: export TORCH_CUDA_ARCH_LIST ?= 7.5;8.0;9.0
compile-cuda: TESTS := ON
compile-cuda: install  ## Build with the CUDA backend, from now until `make clean`. Needs nvcc.

lint: $(VENV)/check.txt
	clang-format --dry-run --Werror $(foreach type,h cpp cuh cu,$(call sources,$(type)))
	ruff format --check .
	ruff check .
	mypy

# clang-tidy cannot read nvcc's command lines, so .cu files get their own.
tidy: compile-cuda $(VENV)/check.txt  ## Needs nvcc too.
	python cmake/tidy_sources.py $(BUILD) $(call sources,cpp) | xargs -n 1 -P $(JOBS) clang-tidy --quiet -p $(BUILD)
	python cmake/tidy_sources.py $(BUILD) $(call sources,cu) | xargs -I FILE -P $(JOBS) clang-tidy --quiet FILE -- \
		-std=c++20 -x cuda --cuda-host-only --cuda-gpu-arch=sm_90 -Wno-unknown-cuda-version \
		--cuda-path=$(CUDA_ROOT) -isystem $(CUDA_ROOT)/include/cccl \
		-I $(CURDIR)/backends/cuda -I $(BUILD)/include
CUDA_ROOT = $(or $(CUDA_HOME),$(realpath $(dir $(shell command -v nvcc))..))

docs: export NO_MKDOCS_2_WARNING := 1
docs: $(VENV)/docs.txt  ## Build the manual into build/site. A broken link is an error.
	mkdocs build --strict

format: $(VENV)/check.txt
	clang-format -i $(foreach type,h cpp cuh cu,$(call sources,$(type)))
	ruff check --fix-only .
	ruff format .

include cmake/wheel.mk

clean:
	rm -rf build

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/check.txt $(VENV)/compiler.txt $(VENV)/frameworks.txt: $(VENV)/build.txt
$(VENV)/frameworks.txt: private PIP_OPTIONS := --no-deps
$(VENV)/%.txt: requirements/%.txt | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install $(PIP_OPTIONS) --requirement requirements/$*.txt
	cp requirements/$*.txt $@
