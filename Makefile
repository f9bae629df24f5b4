CARGO ?= cargo
CARGO_TARGET_DIR ?= target
# `make run PROFILE=release` takes longer to build, and runs several times faster.
PROFILE ?= dev

DEBUG_BINARY := $(CARGO_TARGET_DIR)/debug/chancery
BINARY := $(CARGO_TARGET_DIR)/$(patsubst dev,debug,$(PROFILE))/chancery
TEST := $(CARGO) test --locked --workspace --no-fail-fast
# An installation under test waits for half of its time. A cluster does not, so `test-full` runs fewer at once.
TEST_THREADS ?= $(shell echo $$((2 * $$(nproc))))

.PHONY: build run test test-full counterparts chaos fuzz bench dist lint

build:
	$(CARGO) build --locked --profile $(PROFILE) --package chancery

run: build
	@ops/first-run "$(BINARY)"

# All targets at once, so that the binary and the tests share one build of each dependency.
# The tests of whole installations come last, so that the end of a log says why one failed.
test test-full:
	tests/browser-env
	$(CARGO) build --locked --workspace --all-targets
	"$(DEBUG_BINARY)" fetch-nats
	"$(DEBUG_BINARY)" memory fetch-embedder
	$(TEST) --lib --bins --example chaos --example fuzz -- $(TEST_FLAGS)
	$(TEST) --doc
	$(CHECK_CHART)
	$(TEST) --test '*' -- --test-threads $(TEST_THREADS) $(TEST_FLAGS)
	$(AGAIN_ON_POSTGRES)

test-full: counterparts
test-full: TEST_THREADS = $(shell nproc)
test-full: TEST_FLAGS += --include-ignored
test-full: CHECK_CHART = tests/helm-check "$(DEBUG_BINARY)"
test-full: AGAIN_ON_POSTGRES = export CHANCERY_TEST_POSTGRES=1 && $(TEST) --test system && \
	$(TEST) --test system -- --ignored budgets:: conversations:: dead_letters:: receipts:: recovery:: teams::

# Servers that no package has are built from crates. That takes minutes, so clippy sees their code here and not in `lint`.
counterparts:
	tests/counterparts/build surrealdb clippy -- -D warnings
	tests/counterparts/build qdrant clippy -- -D warnings

# `make chaos CHAOS='--seed 7'` passes options, and `SUDO=sudo` gives it the root that network namespaces need.
chaos:
	$(CARGO) build --locked --profile $(PROFILE) --workspace --bins --example chaos
	$(SUDO) "$(dir $(BINARY))examples/chaos" $(CHAOS)

FUZZ_SECONDS ?= 60
fuzz:
	tests/fuzz/run $(FUZZ_SECONDS) $(TARGETS)

# `make bench CASES='start parked'` picks cases.
bench:
	$(MAKE) build PROFILE=release
	"$$(tests/python-env)/python" -B ops/bench/scale.py --chancery "$(CARGO_TARGET_DIR)/release/chancery" $(CASES)

dist:
	$(MAKE) build PROFILE=release
	ops/dist "$(CARGO_TARGET_DIR)/release/chancery" "$(CARGO_TARGET_DIR)/dist"

lint:
	$(CARGO) fmt --all --check
	rustfmt --check --edition 2024 tests/counterparts/*/src/main.rs
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	tests/lint-scripts
	tests/lint-project
