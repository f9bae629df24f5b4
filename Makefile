CARGO ?= cargo
CARGO_TARGET_DIR ?= target
# `make run PROFILE=release` takes longer to build, and runs several times faster.
PROFILE ?= dev

DEBUG_BINARY := $(CARGO_TARGET_DIR)/debug/chancery
BINARY := $(CARGO_TARGET_DIR)/$(patsubst dev,debug,$(PROFILE))/chancery
TEST := $(CARGO) test --locked --workspace --no-fail-fast

.PHONY: build run test test-full chaos lint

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
	$(TEST) --lib --bins --example chaos -- $(TEST_FLAGS)
	$(TEST) --doc
	$(TEST) --test '*' -- $(TEST_FLAGS)
	$(AGAIN_ON_POSTGRES)

test-full: TEST_FLAGS += --include-ignored
test-full: AGAIN_ON_POSTGRES = CHANCERY_TEST_POSTGRES=1 $(TEST) --test system

# `make chaos CHAOS='--seed 7'` passes options, and `SUDO=sudo` gives it the root that network namespaces need.
chaos:
	$(CARGO) build --locked --profile $(PROFILE) --workspace --bins --example chaos
	$(SUDO) "$(dir $(BINARY))examples/chaos" $(CHAOS)

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	tests/lint-scripts
