# `make run` and `make test` do all set-up on a machine that has Rust.

.PHONY: run test lint parity

run:
	cargo run --release -- up

test:
	path=$$(scripts/tools etcd kubectl python-kubernetes) && PATH="$$path" cargo test --workspace --locked

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	path=$$(scripts/tools shellcheck) && PATH="$$path" shellcheck scripts/* .ci/run
	path=$$(scripts/tools ruff) && PATH="$$path" ruff check --no-cache --line-length 120 crates

# Compares skiff with a real kube-apiserver. Options go in ARGS: make parity ARGS="--kinds Pod --seed 2"
parity:
	cargo build --workspace --locked
	path=$$(scripts/tools etcd kube-apiserver) && PATH="$$path" target/debug/xtask parity $(ARGS)
