# Each target installs what it needs: Debian packages, and Torch with the test tools in .venv.

BUILD ?= build
PYTHON := .venv/bin/python
export TORCHKILN_PROGRAM := $(abspath $(BUILD))/torchkiln
MAKEFLAGS += --no-print-directory

.PHONY: build dist test-aarch64 test bench corpus ecosystem campaign fuzz race demo lint clean program venv

# The download and the compile overlap.
build:
	@scripts/setup.sh packages build
	@$(MAKE) -j2 venv program

venv:
	@scripts/setup.sh venv

program:
	@cmake -S . -B $(BUILD) -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_UNITY_BUILD=ON --log-level=WARNING >/dev/null
	@cmake --build $(BUILD) --target torchkiln

test: build
	@scripts/setup.sh packages test
	@scripts/setup.sh tools
	cmake --build $(BUILD)
	ctest --test-dir $(BUILD) --output-on-failure
	$(PYTHON) -m pytest tests/e2e -n 2 --dist loadfile

# Options go in BENCH: make bench BENCH='--workloads example --scenarios cold'
bench: build
	$(PYTHON) bench/run.py --program $(TORCHKILN_PROGRAM) $(BENCH)
ifndef BENCH
	@scripts/setup.sh packages test
	$(PYTHON) bench/jit.py --program $(TORCHKILN_PROGRAM)
	$(PYTHON) bench/many_sources.py --program $(TORCHKILN_PROGRAM)
	$(PYTHON) bench/hits.py --program $(TORCHKILN_PROGRAM)
	$(PYTHON) bench/environment.py --program $(TORCHKILN_PROGRAM)
	$(PYTHON) bench/scale.py --program $(TORCHKILN_PROGRAM)
	$(PYTHON) bench/time_left.py --program $(TORCHKILN_PROGRAM)
	$(PYTHON) bench/audit_speed.py --program $(TORCHKILN_PROGRAM)
	$(PYTHON) bench/on_demand_builds.py --program $(TORCHKILN_PROGRAM)
endif

# Options go in CORPUS: make corpus CORPUS='--arch 8.0 torch-scatter'
corpus: build
	$(MAKE) ecosystem ECOSYSTEM="--verify $(or $(CORPUS),torch-scatter torch-cluster causal-conv1d)"
ifndef CORPUS
	@scripts/setup.sh packages corpus
	$(PYTHON) corpus/audit_verdicts.py --program $(TORCHKILN_PROGRAM)
	$(MAKE) dist
	$(PYTHON) corpus/install.py
	$(PYTHON) corpus/publish.py --program $(TORCHKILN_PROGRAM)
	$(PYTHON) corpus/on_demand.py --program $(TORCHKILN_PROGRAM)
endif

# Options go in ECOSYSTEM: make ecosystem ECOSYSTEM='--record mmcv gsplat'
ecosystem: build
	@scripts/setup.sh ecosystem
	.venv/ecosystem/bin/python corpus/ecosystem.py --program $(TORCHKILN_PROGRAM) $(ECOSYSTEM)

# Options go in CAMPAIGN: make campaign CAMPAIGN='invented=5000 --seed 7'
campaign: build
	@scripts/setup.sh packages fuzz
	cmake --build $(BUILD) --target campaign_prune campaign_judge
	$(PYTHON) campaign/run.py --build $(BUILD) $(CAMPAIGN)

# Ten minutes for each target. Options go in FUZZ: make fuzz FUZZ='--seconds 60 elf'
fuzz:
	@scripts/setup.sh packages build
	@scripts/setup.sh packages fuzz
	python3 fuzz/run.py $(FUZZ)

# The tests of the threaded layers, under ThreadSanitizer. Those of the shims drive the compile layer.
# The sanitizer's own memory would count against the budget that one test holds, so that is left out.
race:
	@scripts/setup.sh packages build
	cmake -S . -B $(BUILD)/race -G Ninja -DCMAKE_BUILD_TYPE=None -DCMAKE_UNITY_BUILD=ON \
	  -DCMAKE_CXX_FLAGS='-g1 -fsanitize=thread' --log-level=WARNING
	cmake --build $(BUILD)/race --target base_test store_test engine_test shim_test
	GTEST_FILTER='-*HoldsTheBudget*' ctest --test-dir $(BUILD)/race --output-on-failure -R '^(base|store|engine|shim)_test$$'

# These two need no root, and nothing but Python and Debian 12's apt; aarch64 also needs qemu-user.
# Options go in DIST: make dist DIST='--arch aarch64'
DIST_TOOLS := $(abspath $(BUILD))/dist-tools
$(DIST_TOOLS)/installed: requirements/dist.txt
	python3 -m venv $(DIST_TOOLS)
	$(DIST_TOOLS)/bin/python -m pip install --quiet -r $<
	touch $@

dist test-aarch64: export PATH := $(DIST_TOOLS)/bin:$(PATH)
dist: $(DIST_TOOLS)/installed
	$(DIST_TOOLS)/bin/python scripts/dist/build.py --build $(BUILD) $(DIST)

# The unit tests, cross-built and emulated. LAYERS picks some: make test-aarch64 LAYERS='base store'
test-aarch64: $(DIST_TOOLS)/installed
	@scripts/setup.sh packages cross
	$(DIST_TOOLS)/bin/cmake -S . -B $(BUILD)/aarch64 -G Ninja -DKILN_PORTABLE=debian -DKILN_ARCH=aarch64 \
	  -DCMAKE_BUILD_TYPE=None -DCMAKE_UNITY_BUILD=ON --log-level=WARNING -Wno-deprecated
	$(DIST_TOOLS)/bin/cmake --build $(BUILD)/aarch64 $(LAYERS:%=--target %_test)
	$(DIST_TOOLS)/bin/ctest --test-dir $(BUILD)/aarch64 --output-on-failure $(if $(LAYERS),-R '^($(subst $() ,|,$(LAYERS)))_test')

demo: build
	@$(PYTHON) examples/demo.py

lint: build
	@scripts/setup.sh packages lint
	scripts/lint.sh

clean:
	rm -rf $(BUILD) dist
