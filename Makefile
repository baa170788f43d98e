# A thin front for CMake. Each target installs the packages that it needs.
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
FUZZ_SECONDS ?= 60
SOAK_CYCLES ?= 10000
MAKEFLAGS += --no-print-directory
SHELL = /bin/bash
.SHELLFLAGS = -o pipefail -c

# $(call compile,FOLDER,CMAKE OPTIONS,TARGETS)
compile = cmake -S . -B $(1) --log-level=WARNING $(2) $(CMAKE_FLAGS) && cmake --build $(1) -j $(JOBS) $(3)

# $(call ctest,FOLDER) runs the tests that are written in C, and $(call pytest,FOLDER) the others.
# Those often wait, so one more runs than there are cores.
ctest = ctest --test-dir $(1) -j $(JOBS) --output-on-failure -LE pytest
pytest = PERCH_BUILD=$(CURDIR)/$(1) pytest-3 tests -n $$(($(JOBS) + 1))
export PYTHONDONTWRITEBYTECODE = 1

.PHONY: all with-tests with-sanitizers big-programs test test-full test-corpus test-arm64 test-slurm test-sanitized demo fuzz soak bench lint install package clean

all:
	@scripts/need build
	$(call compile,build)

with-tests:
	@scripts/need build test
	$(call compile,build,-DPERCH_BUILD_TESTS=ON -DCMAKE_EXPORT_COMPILE_COMMANDS=ON)

with-sanitizers:
	@scripts/need build test
	$(call compile,build-sanitized,-DPERCH_BUILD_TESTS=ON -DPERCH_SANITIZE=ON)

# The core: little to install, and three minutes at most.
test: with-tests
	$(call ctest,build)
	$(call pytest,build) -m quick

# Every test, also the slow ones and those on big programs. Without micromamba, those that need
# conda-forge skip. SELECTION is an expression for pytest's -k.
test-full: big-programs
	@$(MAKE) with-tests
	$(call ctest,build)
	$(call pytest,build) -o python_files='test_*.py full_*.py' -k '$(SELECTION)'

# Ubuntu's Chromium is a snap, and other glibcs come from Debian's archive. There, their tests skip.
big-programs:
	@scripts/need build test full
	@set -e; if grep -qx ID=debian /etc/os-release; then scripts/need browser roots; \
	    for suite in bullseye trixie; do \
	        scripts/fetch-debian $$suite $$(dpkg --print-architecture) build/roots/$$suite dash; \
	    done; fi

# Other people's programs, without a tool and under each. SELECTION is an expression for pytest's -k,
# and CPYTHON_TESTS names modules of CPython's regression suite.
test-corpus: with-tests
	@scripts/need full corpus
	PERCH_PATIENCE=900 pytest-3 $(wildcard tests/*/corpus_*.py) -k '$(SELECTION)'

# The packages are left out: other programs are linked with them, and those have no sanitizers.
test-sanitized: big-programs
	@$(MAKE) with-sanitizers
	ln -sfn ../build/roots build-sanitized/roots
	$(call ctest,build-sanitized)
	$(call pytest,build-sanitized) --ignore tests/cli/test_install.py -k '$(SELECTION)'

# SELECTION is an expression for pytest's -k. CI runs SELECTION=core.
test-arm64:
	@scripts/need build demo arm64 roots
	tests/arm64/run '$(SELECTION)'

test-slurm:
	@scripts/need full slurm
	@$(MAKE) with-tests
	pytest-3 tests/on_slurm.py

soak: with-tests
	@scripts/need full soak
	SOAK_CYCLES=$(SOAK_CYCLES) pytest-3 -s tests/soak.py $(wildcard tests/*/soak_*.py)

fuzz:
	@scripts/need build test fuzz
	$(call compile,build-fuzz,-DPERCH_BUILD_TESTS=ON -DPERCH_SANITIZE=ON -DPERCH_FUZZ=ON \
	    -DCMAKE_C_COMPILER=clang,--target perch-core)
	FUZZ_SECONDS=$(FUZZ_SECONDS) cmake --build build-fuzz --target run-fuzzers

bench:
	@scripts/need full browser bench
	@$(MAKE) with-tests
	/usr/bin/python3 -B bench/bench.py $(ONLY)

# The programs for MPI and OpenCL are linted too, so they must be part of the build.
lint:
	@scripts/need full lint
	@$(MAKE) with-tests
	scripts/lint

demo:
	@scripts/need build demo
	@cmake -S . -B build --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	@cmake --build build -j $(JOBS) | scripts/progress
	@scripts/demo build/perch

install: all
	cmake --install build $(if $(PREFIX),--prefix $(PREFIX))

package: all
	cd build && cpack

clean:
	rm -rf build build-arm64 build-fuzz build-sanitized
