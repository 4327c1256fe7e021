# Each target installs what it lacks. ARGS is passed on to what it runs.

.PHONY: run test lint release bench simulate setup

run: release
	target/release/tidemark serve $(ARGS)

test:
	scripts/setup test
	cargo test --locked --workspace $(ARGS)

lint:
	scripts/setup lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked --no-default-features -- -D warnings
	shellcheck -x .ci/run scripts/*

release: setup
	cargo build --locked --release

bench: release
	scripts/setup bench
	cargo run --locked --release -p tidemark-bench -- $(ARGS)

SEEDS = 0..100000

simulate: setup
	TIDEMARK_SEEDS=$(SEEDS) cargo test --locked --release -p tidemark-client --lib -- --nocapture three_devices

setup:
	scripts/setup
