# Runs a node in namespaces and cgroups of its own, so that nothing of it reaches or outlasts this machine's.
# shellcheck shell=bash
((EUID == 0)) || fail "it must run as root"
[[ -d /sys/fs/cgroup/memory ]] || fail "it needs cgroup v1"
cgroups=() node=

# enclose COMMAND...: starts it in the background as the first process, whose id is then $node.
enclose() {
  make_cgroups
  (
    for cgroup in "${cgroups[@]}"; do echo $BASHPID >"$cgroup/cgroup.procs"; done
    exec unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc "$@"
  ) &
  within 10 pgrep --parent $!
  node=$(pgrep --parent $!)
}

remove_enclosure() {
  # The node's processes and mounts end with its first process.
  [[ ! $node ]] || kill -KILL "$node" 2>/dev/null || true
  wait
  ((${#cgroups[@]} == 0)) || within 30 remove_cgroups
}

remove_cgroups() {
  local cgroup
  for cgroup in "${cgroups[@]}"; do [[ ! -d $cgroup ]] || find "$cgroup" -depth -type d -delete || return; done
}

# A child of this process's cgroup, in each hierarchy.
make_cgroups() {
  local controllers path parent
  while IFS=: read -r _ controllers path; do
    parent=/sys/fs/cgroup/${controllers#name=}$path
    [[ $controllers ]] || continue
    mkdir "$parent/skiff-$$"
    cgroups+=("$parent/skiff-$$")
    [[ $controllers != cpuset ]] || cp "$parent"/cpuset.{cpus,mems} "$parent/skiff-$$"
  done </proc/self/cgroup
}
