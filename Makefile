# `make run` and `make test` do all set-up on a machine that has Rust.

.PHONY: docs generate run test lint lint-suites parity suites conformance load-test compare compare-devices scale plans robustness soak fuzz overload compose-up compose-down kind-up kind-down dist test-clock test-compose test-compose-processes test-cri test-deploy test-dist test-envtest test-install test-library test-python

run:
	cargo run --release -- up

test:
	path=$$(scripts/tools chromium etcd helm kube-apiserver kube-controller-manager kube-scheduler kubectl python-kubernetes) && PATH="$$path" cargo test --workspace --locked
	$(MAKE) test-python SKIFF_BINARY="$(or $(CARGO_TARGET_DIR),target)/debug/skiff"

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	path=$$(scripts/tools ruff) && PATH="$$path" ruff check --no-cache --line-length 120 crates packaging python
	path=$$(scripts/tools python-pytest) && PATH="$$path" python-pytest -m mypy --strict --cache-dir target/mypy packaging python/src
	path=$$(scripts/tools actionlint shellcheck) && PATH="$$path" actionlint .github/workflows/*.yml
	path=$$(scripts/tools go) && PATH="$$path" && cd tests/envtest && unformatted=$$(gofmt -l .) && test -z "$$unformatted" && go vet ./...
	path=$$(scripts/tools shellcheck) && PATH="$$path" shellcheck -x -P SCRIPTDIR $$(find scripts -type f) deploy/rootfs packaging/envtest-* .ci/run tests/suites/isolated tests/suites/*/suite tests/conformance/simulated tests/conformance/real-node

# The Go, Java, JavaScript, Python and Rust that `make suites` runs.
lint-suites:
	for language in cel java javascript python rust; do (cd tests/suites/$$language && SUITE_CACHE=$$HOME/.cache/skiff-suites/$$language ./suite lint) || exit; done

# Writes docs/reference/flags.md.
docs:
	SKIFF_UPDATE_DOCS=1 cargo test --locked -p skiff --bin skiff flag_reference

# Writes the tables of fields, gates and resources from each release's Go modules.
generate:
	path=$$(scripts/tools go) && PATH="$$path" $(XTASK) generate $(ARGS)

# Compares skiff with a real kube-apiserver: make parity RELEASE=1.35 ARGS="--kinds Pod --seed 2"
RELEASE = 1.37
parity:
	cargo build --workspace --locked
	reference=$$(scripts/reference $(RELEASE)) && PATH="$$reference/bin:$$PATH" target/debug/xtask parity --kubernetes-version $(RELEASE) $(ARGS)

# Other projects' test suites, on Kubernetes and on skiff: a release build, or the one that SKIFF_BINARY names.
# Some of them go in ARGS: make suites ARGS="flux kuberay"
XTASK = cargo run --locked -p xtask --
suites:
	$(if $(SKIFF_BINARY),,cargo build --release --locked)
	path=$$(scripts/tools ip) && PATH="$$path" $(XTASK) suites $(UNDER_TEST) $(ARGS)

# Kubernetes' conformance tests, on simulated nodes. The others: make conformance ARGS=real-node
conformance:
	$(if $(SKIFF_BINARY),,cargo build --release --locked)
	path=$$(scripts/tools ip) && PATH="$$path" $(XTASK) conformance $(UNDER_TEST) $(ARGS)

# docs/guides/deploy.md explains the rest.
compose-up compose-down kind-up kind-down:
	scripts/$(subst -, ,$@)

# docs/reference/install.md explains dist, and CONTRIBUTING.md its tests.
dist test-dist test-install test-library:
	scripts/$@ $(ARGS)

# The pytest plugin, on a debug build or the one that SKIFF_BINARY names.
test-python:
	$(if $(SKIFF_BINARY),,cargo build --locked)
	path=$$(scripts/tools python-pytest) && PATH="$$path" PYTHONPATH="$(CURDIR)/python/src" PYTEST_PLUGINS=pytest_skiff.plugin \
		SKIFF_BINARY="$(abspath $(or $(SKIFF_BINARY),$(or $(CARGO_TARGET_DIR),target)/debug/skiff))" python-pytest -B -m pytest python $(ARGS)

# These run a debug build, or the one that SKIFF_BINARY names. Variants go in ARGS: make test-compose ARGS=ha
test-clock test-compose test-compose-processes test-cri test-deploy:
	$(if $(SKIFF_BINARY),,cargo build --locked)
	SKIFF_BINARY="$(or $(SKIFF_BINARY),$(or $(CARGO_TARGET_DIR),target)/debug/skiff)" scripts/$@ $(ARGS)

# A Go test with webhooks, through controller-runtime's envtest.
test-envtest:
	$(if $(SKIFF_BINARY),,cargo build --locked)
	path=$$(scripts/tools kubectl) && PATH="$$path" "$(or $(SKIFF_BINARY),$(or $(CARGO_TARGET_DIR),target)/debug/skiff)" assets .skiff/envtest
	path=$$(scripts/tools go) && PATH="$$path" && cd tests/envtest && KUBEBUILDER_ASSETS="$(CURDIR)/.skiff/envtest" go test -count=1 ./...

# Runs `skiff bench` on a new skiff cluster. Options go in ARGS: make load-test ARGS="get list --kind pod"
load-test:
	cargo build --release --locked
	cargo run --locked -p xtask -- load-test -- $(ARGS)

# The same on a real kube-apiserver and on skiff's, in turn, side by side.
compare:
	cargo build --release --locked
	path=$$(scripts/tools etcd kube-apiserver) && PATH="$$path" cargo run --locked -p xtask -- compare -- $(ARGS)

# 2,000 pods that claim devices on 500 nodes, beside the newest kube-scheduler. Another size: ARGS="--nodes 50 --pods 200"
compare-devices:
	cargo build --release --locked -p skiff -p xtask
	reference=$$(scripts/reference 1.37) && PATH="$$reference/bin:$$PATH" \
		$(or $(CARGO_TARGET_DIR),target)/release/xtask devices --skiff $(or $(CARGO_TARGET_DIR),target)/release/skiff $(ARGS)

# 5,000 nodes and 150,000 pods. Another size goes in ARGS: make scale ARGS="--nodes 1000 --pods 40000"
# Floods, stalled watchers and large requests. One of them goes in ARGS: make overload ARGS=growth
scale overload:
	cargo build --release --locked -p skiff -p xtask
	$(or $(CARGO_TARGET_DIR),target)/release/xtask $@ --skiff $(or $(CARGO_TARGET_DIR),target)/release/skiff $(ARGS)

# These run a release build, or the one that SKIFF_BINARY names; CONTRIBUTING.md explains them.
ROBUSTNESS = cargo run --locked -p skiff-robustness --
UNDER_TEST = --skiff "$(or $(SKIFF_BINARY),$(or $(CARGO_TARGET_DIR),target)/release/skiff)"

# Times `skiff plan`. To keep its input for a profiler: make plans ARGS="--keep target/plans"
plans:
	$(if $(SKIFF_BINARY),,cargo build --release --locked)
	$(XTASK) plans $(UNDER_TEST) $(ARGS)

# Each kind of fault once on each store. The long run: make robustness ARGS="--faults 1000"
STORES = embedded,etcd-3.4,etcd-3.5
robustness:
	$(if $(SKIFF_BINARY),,cargo build --release --locked)
	path=$$(scripts/tools etcd-3.4 etcd-3.5 strace) && PATH="$$path" $(ROBUSTNESS) faults $(UNDER_TEST) --stores $(STORES) $(ARGS)

# 20 minutes of churn. Longer: make soak ARGS="--minutes 120"
soak:
	$(if $(SKIFF_BINARY),,cargo build --release --locked)
	path=$$(scripts/tools etcd) && PATH="$$path" $(ROBUSTNESS) soak $(UNDER_TEST) $(ARGS)

# The fuzz tests of `make test` with SCALE times the inputs, from SEED.
SCALE = 100
SEED = 2
fuzz:
	SKIFF_FUZZ_SCALE=$(SCALE) SKIFF_FUZZ_SEED=$(SEED) cargo test --locked -p skiff-robustness --test it fuzz -- --nocapture
