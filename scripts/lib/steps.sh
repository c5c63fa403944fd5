# What the scripts share. They source it first, and then run in the root of the repository.
# shellcheck shell=bash
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

say() { echo "[${SECONDS}s] $*" >&2; }

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Puts programs on PATH, installing those that are missing.
need() { PATH=$(scripts/tools "$@"); }

# within SECONDS COMMAND...: repeats a command until it succeeds.
within() {
  local deadline=$((SECONDS + $1)) output
  until output=$("${@:2}" 2>&1); do
    ((SECONDS < deadline)) || fail "gave up after $1 s on \`${*:2}\`: $output"
    sleep 0.5
  done
}

# prints TEXT COMMAND...: fails unless the command prints that text.
prints() {
  local output
  output=$("${@:2}") || true
  [[ $output == "$1" ]] || { echo "\`${*:2}\` printed '$output', not '$1'" >&2 && return 1; }
}

# says TEXT COMMAND...: fails unless that text is in the command's output or complaint.
says() {
  local output
  output=$("${@:2}" 2>&1) || true
  [[ $output == *"$1"* ]] || { echo "\`${*:2}\` printed '$output', without '$1'" >&2 && return 1; }
}

# Whether the cluster of $KUBECONFIG has Ready nodes and admits pods in `default`.
takes_pods() {
  kubectl --request-timeout=5s get serviceaccount default &&
    kubectl --request-timeout=5s wait --for=condition=Ready --timeout=0 nodes --all
}

# Rolls out examples/web.yaml in the cluster of $KUBECONFIG.
roll_out_example() {
  kubectl apply -f examples/web.yaml
  kubectl rollout status --timeout=120s deployment/web
}

# roll_out_with BINARY: does that on a cluster of this skiff, which gets no variables.
roll_out_with() (
  # shellcheck disable=SC2064
  trap "$(printf %q "$1") down" EXIT
  exported=$(env -i "$1" up --detach --port=0)
  eval "$exported"
  roll_out_example
)

# first_block LANGUAGE PAGE: the first example in that language.
first_block() { awk -v opening="\`\`\`$1" 'inside && /^```$/ { exit } inside; $0 == opening { inside = 1 }' "$2"; }

# Docker Compose, as a plugin or as a program of its own.
compose() {
  if docker compose version &>/dev/null; then docker compose "$@"; else docker-compose "$@"; fi
}
