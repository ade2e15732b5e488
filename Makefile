# A thin front for CMakePresets.json. Each target first installs what it needs and lacks.
#
#   make                 build/tenon, build/libtenon_rt.{a,so} and build/onnxruntime/libonnxruntime.so.1
#   make demo            compile the example, run it at several sizes, check every level
#   make demo MODEL=F    the same for your own ONNX file; DIMS='height=224 width=224' fixes sizes
#   make test            the C and Python tests
#   make test-sanitize   the C tests and the command line's, under ASan and UBSan
#   make test-models     full-size models against ONNX Runtime; ONLY=minilm picks one
#   make test-suites     ONNX's own suites, with fixed and with symbolic shapes; ONLY=conv picks some
#   make test-targets    the same cases and tests/cases on emulated CPUs; ONLY=conv picks some
#   make test-peers      `check --engine` on other engines, and its report in a browser
#   make test-fuzzer     whether `tenon fuzz` finds the deliberate faults unaided
#   make test-parsers    libFuzzer on each parser for ten minutes; SECONDS_EACH=60 ONLY=onnx for less
#   make test-huge       over 2 GB of weights, and over 2^31 elements; needs 8 GB of memory
#   make test-python     the Python package under pip, ONNX's backend runner, Ray, Optimum and others
#   make test-onnxruntime libonnxruntime.so.1 under the real header, a C++ host and sherpa-onnx
#   make test-wheel      what `make wheel` gives, in bare roots of Debian 12 and 13; needs root or sudo
#   make docs            write docs/operators.md from the importer's tables
#   make lint            clang-format, clang-tidy, ruff, mypy, and that includes run one way
#   make format          apply clang-format and ruff's formatter
#   make bench           Tenon beside its peers; BENCH=--quick for a few rows, --help for the options
#   make bench-footprint library size, start-up and memory in a C program, beside ONNX Runtime
#   make bench-python    the cost of a call and of a new session in Python, beside ONNX Runtime
#   make bench-library   the cost of a call, and sherpa-onnx, on libonnxruntime.so.1 and the real one
#   make bench-decoding  a token in the loop for ONNX Runtime, beside a Stream and ONNX Runtime
#   make bench-skipping  padded batches beside their texts one by one, and a causal mask beside none
#   make bench-perplexity what --precision costs a language model, beside llama.cpp
#   make bench-scaling   compile time and memory at 2,000 and 20,000 nodes
#   make wheel           a wheel and a tarball that need nothing but glibc 2.28, in build/
#   make deb             Debian packages, in build/
#   make clean

VENV ?= .venv
JOBS ?= $(shell nproc)
SECONDS_EACH ?= 600
PYTHON := $(VENV)/bin/python
C_FILES = $(shell find * -path 'build*' -prune -o -name '*.[ch]' -print)

.PHONY: all demo test test-sanitize test-models test-suites test-targets test-peers test-fuzzer test-parsers test-huge test-python test-onnxruntime onnxruntime-peers test-wheel docs lint format bench bench-footprint bench-python bench-library bench-decoding bench-skipping bench-perplexity bench-scaling wheel deb clean test-build python
.NOTPARALLEL:

define build
	@cmake --preset $(1) --log-level=WARNING >/dev/null
	@cmake --build --preset $(1) --parallel $(JOBS) $(2)
endef

all:
	@scripts/install-packages build
	$(call build,release)

demo: all
	@examples/demo "$$MODEL" $$DIMS

test-build:
	@scripts/install-packages build test deb extension
	$(call build,test)

python:
	@scripts/make-venv $(VENV) requirements/develop.txt

test: test-build python
	ctest --preset test --parallel $(JOBS)
	$(PYTHON) -m pytest -q --numprocesses $(JOBS) --dist loadfile

test-sanitize: python
	@scripts/install-packages build test
	$(call build,sanitize)
	ctest --preset sanitize --parallel $(JOBS)
	TENON_BUILD=build-sanitize $(PYTHON) -m pytest -q --numprocesses $(JOBS) tests/cli

test-models: all python
	$(PYTHON) -m pytest -q -m real_model -k '$(ONLY)' tests/models tests/docs

test-suites: all python
	$(PYTHON) -m tests.suites --jobs $(JOBS) '$(ONLY)'

test-targets: test-build python
	$(PYTHON) -m tests.targets.sweep --jobs $(JOBS) '$(ONLY)'

test-peers: all python
	@scripts/install-packages browser
	@scripts/make-venv .venv-peers requirements/peers.txt
	$(PYTHON) -m pytest -q -m peers tests/check

test-fuzzer: test-build python
	$(PYTHON) -m pytest -q -rP --numprocesses $(JOBS) -m fuzzing tests/faults

test-parsers: python
	@scripts/install-packages build test fuzz
	$(call build,fuzz)
	$(PYTHON) -m tests.parsers --seconds $(SECONDS_EACH) $(ONLY)

test-huge: all python
	$(PYTHON) -m pytest -q -m huge tests/limits

test-python: test-build
	@scripts/make-venv .venv-ecosystem requirements/ecosystem.txt
	.venv-ecosystem/bin/python -m pytest -q -m ecosystem -k '$(ONLY)' tests/python

onnxruntime-peers:
	@scripts/make-venv .venv-onnxruntime requirements/onnxruntime.txt
	@.venv-onnxruntime/bin/python -I tests/ort/peers.py

test-onnxruntime: test-build python onnxruntime-peers
	$(call build,sanitize,--target tenon_ort)
	$(PYTHON) -m pytest -q -m onnxruntime tests/ort

test-wheel: wheel python
	@scripts/install-packages build roots
	$(PYTHON) -m pytest -q -m portable tests/packaging

docs: test-build python
	$(PYTHON) -m tests.operators.page

# clang-tidy needs the generated headers, and the tests' compile commands.
lint: test-build python
	@scripts/install-packages lint
	@clang-format-19 --dry-run --Werror $(C_FILES)
	$(PYTHON) scripts/check_includes.py
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy
	@printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P $(JOBS) -n 1 clang-tidy-19 -p build --quiet \
	    --extra-arg=-fno-caret-diagnostics

format: python
	@scripts/install-packages lint
	@clang-format-19 -i $(C_FILES)
	$(PYTHON) -m ruff format

bench: test-build
	@scripts/install-packages bench
	$(call build,test,--target bench_probes)
	@scripts/make-venv $(VENV) requirements/bench.txt
	$(PYTHON) -m bench $(BENCH)

bench-footprint: all python
	@scripts/install-packages bench
	$(call build,release,--target host_tenon host_tenon_intact host_onnxruntime)
	$(PYTHON) -m bench.footprint

bench-python: test-build python
	$(PYTHON) -m bench.calls

bench-library: all python onnxruntime-peers
	$(call build,release,--target host_calls)
	$(PYTHON) -m bench.library

bench-decoding: test-build python
	@scripts/make-venv $(VENV) requirements/bench.txt
	$(PYTHON) -m bench.decoding

bench-skipping: test-build python
	@scripts/make-venv $(VENV) requirements/bench.txt
	$(PYTHON) -m bench.skipping

bench-perplexity: test-build python
	@scripts/make-venv $(VENV) requirements/bench.txt
	$(PYTHON) -m bench.perplexity

bench-scaling: all python
	@scripts/install-packages bench
	$(PYTHON) -m bench.scaling

wheel:
	@scripts/install-packages wheel
	@scripts/make-venv .venv-wheel requirements/wheel.txt
	@.venv-wheel/bin/python -u -m scripts.portable .venv-wheel/toolchain

deb: all
	@scripts/install-packages deb
	cd build && cpack

clean:
	rm -rf build build-sanitize build-fuzz
