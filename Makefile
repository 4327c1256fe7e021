# Each target installs what it lacks. ARGS is passed on to what it runs.

.PHONY: run test test-web lint release bench simulate fuzz schemathesis opensearch jepsen jepsen-planted setup

run: release
	target/release/tidemark serve $(ARGS)

# With ARGS, which are for cargo, it leaves out the web app.
test:
	scripts/setup test
	cargo test --locked --workspace $(ARGS)
	$(if $(ARGS),,npm test --prefix web)

# The web app alone, in Chromium.
test-web:
	scripts/setup test
	cargo build --locked
	npm test --prefix web

lint:
	scripts/setup lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked --no-default-features -- -D warnings
	shellcheck -x .ci/run scripts/*
	npm run lint --prefix web

release: setup
	cargo build --locked --release

bench: release
	scripts/setup bench
	cargo run --locked --release -p tidemark-bench -- $(ARGS)

SEEDS = 0..100000

simulate: setup
	TIDEMARK_SEEDS=$(SEEDS) cargo test --locked --release -p tidemark-client --lib -- --nocapture three_devices

# For each decoder.
FUZZ_SECONDS = 30

fuzz: setup
	TIDEMARK_FUZZ_SECONDS=$(FUZZ_SECONDS) cargo test --locked --workspace --bins --test main -- --nocapture fuzz

schemathesis:
	scripts/setup schemathesis
	cargo build --locked
	scripts/schemathesis target/debug/tidemark $(ARGS)

# The tests of search, against a real OpenSearch.
opensearch:
	scripts/setup opensearch
	cargo test --locked --workspace --test main -- --ignored opensearch $(ARGS)

jepsen: release
	scripts/setup jepsen
	cargo run --locked --release -p tidemark-jepsen -- $(ARGS)

# The binary with the bugs is moved out of the way, and cargo puts the plain one back when next asked.
jepsen-planted:
	scripts/setup jepsen
	cargo build --locked --features planted --workspace --bins
	mv target/debug/tidemark target/tidemark-planted
	target/debug/tidemark-jepsen --planted --binary target/tidemark-planted $(ARGS)

setup:
	scripts/setup
