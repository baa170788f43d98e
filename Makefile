# A thin front for CMake. Each target installs the packages that it needs.
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
FUZZ_SECONDS ?= 60
SOAK_CYCLES ?= 10000
MAKEFLAGS += --no-print-directory

# $(call compile,FOLDER,CMAKE OPTIONS,TARGETS)
compile = cmake -S . -B $(1) --log-level=WARNING $(2) $(CMAKE_FLAGS) && cmake --build $(1) -j $(JOBS) $(3)

.PHONY: all with-tests test test-full test-corpus test-arm64 test-slurm test-sanitized demo fuzz soak bench lint install package clean

all:
	@scripts/need build
	$(call compile,build)

with-tests:
	@scripts/need build test
	$(call compile,build,-DPERCH_BUILD_TESTS=ON -DCMAKE_EXPORT_COMPILE_COMMANDS=ON)

# Ubuntu's Chromium is a snap, and other glibcs come from Debian's archive. Tests skip without them.
test: with-tests
	@if grep -qx ID=debian /etc/os-release; then scripts/need browser roots; \
	    for suite in bullseye trixie; do \
	        scripts/fetch-debian $$suite $$(dpkg --print-architecture) build/roots/$$suite dash || true; \
	    done; fi
	ctest --test-dir build -j 2 --output-on-failure

# Big programs, some of them from conda-forge. Those tests skip without micromamba.
test-full: with-tests
	@scripts/need full
	PYTHONDONTWRITEBYTECODE=1 pytest-3 $(wildcard tests/*/full_*.py)

# Other people's programs, without a tool and under each. SELECTION is an expression for pytest's -k,
# and CPYTHON_TESTS names modules of CPython's regression suite.
test-corpus: with-tests
	@scripts/need full corpus
	PYTHONDONTWRITEBYTECODE=1 PERCH_PATIENCE=900 pytest-3 $(wildcard tests/*/corpus_*.py) -k '$(SELECTION)'

test-sanitized:
	@scripts/need build test
	$(call compile,build-sanitized,-DPERCH_BUILD_TESTS=ON -DPERCH_SANITIZE=ON)
	ctest --test-dir build-sanitized -j 2 --output-on-failure -R 'unit|session|naming|wire|fuzz|commands|recordings|jobs'

# SELECTION is an expression for pytest's -k. CI runs SELECTION=core.
test-arm64:
	@scripts/need build demo arm64 roots
	tests/arm64/run '$(SELECTION)'

test-slurm: with-tests
	@scripts/need slurm
	PYTHONDONTWRITEBYTECODE=1 pytest-3 tests/on_slurm.py

soak: with-tests
	@scripts/need soak
	PYTHONDONTWRITEBYTECODE=1 SOAK_CYCLES=$(SOAK_CYCLES) pytest-3 -s tests/soak.py $(wildcard tests/*/soak_*.py)

fuzz:
	@scripts/need build test fuzz
	$(call compile,build-fuzz,-DPERCH_BUILD_TESTS=ON -DPERCH_SANITIZE=ON -DPERCH_FUZZ=ON \
	    -DCMAKE_C_COMPILER=clang,--target perch-core)
	FUZZ_SECONDS=$(FUZZ_SECONDS) cmake --build build-fuzz --target run-fuzzers

bench: with-tests
	@scripts/need bench
	/usr/bin/python3 -B bench/bench.py $(ONLY)

lint: with-tests
	@scripts/need lint
	scripts/lint

demo:
	@scripts/need build demo
	@$(call compile,build) >/dev/null
	@scripts/demo build/perch

install: all
	cmake --install build $(if $(PREFIX),--prefix $(PREFIX))

package: all
	cd build && cpack

clean:
	rm -rf build build-arm64 build-fuzz build-sanitized
