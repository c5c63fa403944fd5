# The first process of tests/conformance/real-node. No registry is at hand, so it makes the suite's images itself.
# shellcheck shell=bash
work=$1
source "$(dirname "$0")/node.sh"
export KUBECONFIG=$work/skiff/kubeconfig
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY

# layer NAME PROGRAM...: makes the folder NAME, in which /bin and /usr/bin are one.
layer() {
  "$repository/deploy/rootfs" "$@"
  ln -s usr/bin "$1/bin"
}

make_layers() {
  local applet pet
  layer base busybox bash
  for applet in $(busybox --list); do [[ $applet == busybox ]] || ln -s busybox "base/usr/bin/$applet"; done
  install -d -m 1777 base/tmp
  mkdir -p base/{root,usr/local/bin,var/{run,log}}
  # Debian's busybox drops variables with a dash in their names, and the suite's own does not.
  ln -s /usr/bin/bash base/usr/local/bin/sh

  # Busybox's shell would run its own `nc` and not this one.
  layer tools agnhost curl dig getent nc
  ln -s bash tools/usr/bin/sh
  ln -s usr/bin/agnhost tools/agnhost
  ln -s agnhost tools/agnhost-2
  mkdir tools/uploads
  "$SKIFF_BINARY" pki --dir pki >/dev/null
  install -m 644 pki/apiserver/serving.crt tools/localhost.crt
  install -m 644 pki/apiserver/serving.key tools/localhost.key

  layer nginx nginx
  mkdir -p nginx/{etc/nginx,usr/share/nginx/html,var/{lib,log}/nginx}
  echo 'Welcome to nginx!' >nginx/usr/share/nginx/html/index.html
  echo 'daemon off; pid /tmp/pid; events {} http { server { listen 80; root /usr/share/nginx/html; } }' >nginx/etc/nginx/nginx.conf

  layer etcd etcd
  mkdir -p etcd/usr/local/bin && mv etcd/usr/bin/etcd etcd/usr/local/bin
  layer sample-apiserver sample-apiserver
  mkdir -p nonewprivs/etc && install -m 4755 "$(command -v agnhost)" nonewprivs/setuid

  for pet in kitten nautilus; do
    mkdir -p $pet/etc && echo "{\"image\": \"$pet.jpg\"}" >$pet/data.json
  done

  mkdir image
  for name in base tools nginx etcd sample-apiserver nonewprivs kitten nautilus; do
    printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/: >$name/etc/passwd
    printf '%s\n' root:x:0: nogroup:x:65534: >$name/etc/group
    tar -cf image/$name.tar -C $name . && rm -r $name
  done
}

# The full names under which the suite asks for an image.
tags_of() { e2e.test --list-images | grep "/$1:"; }

# image NAME CONFIGURATION LAYER...: prints its entry of an archive's manifest.
image() {
  local layers=("${@:3}")
  layers=("${layers[@]/%/.tar}")
  (cd image && sha256sum "${layers[@]}") | jq -Rn --argjson config "$2" --arg architecture "$(image_architecture)" \
    '{$architecture, os: "linux", config: ({Env: ["PATH=/usr/local/bin:/usr/bin"]} + $config),
      rootfs: {type: "layers", diff_ids: [inputs | "sha256:" + .[:64]]}}' >"image/$1.json"
  tags_of "$1" | jq -Rn --arg name "$1" '{Config: ($name + ".json"), Layers: $ARGS.positional, RepoTags: [inputs]}' --args "${layers[@]}"
}

make_images() {
  make_layers
  {
    image pause '{"Entrypoint": ["sh", "-c", "trap exit TERM; while :; do sleep 86400 & wait; done"]}' base
    image busybox '{"Cmd": ["sh"]}' base
    image nonroot '{"Cmd": ["sh"], "User": "1234"}' base
    image agnhost '{"Entrypoint": ["/agnhost"], "Cmd": ["pause"]}' base tools
    image glibc-dns-testing '{"Cmd": ["sh"]}' base tools
    image kitten '{"Entrypoint": ["/agnhost"], "Cmd": ["test-webserver"]}' base tools kitten
    image nautilus '{"Entrypoint": ["/agnhost"], "Cmd": ["test-webserver"]}' base tools nautilus
    image nonewprivs '{"Cmd": ["/setuid", "nonewprivs"]}' base nonewprivs
    image nginx '{"Cmd": ["nginx"]}' base nginx
    image etcd '{"Cmd": ["/usr/local/bin/etcd"]}' base etcd
    image sample-apiserver '{"Entrypoint": ["sample-apiserver"]}' base sample-apiserver
  } | jq -s . >image/manifest.json
  (cd image && tar -cf ../images.tar -- *) && rm -r image
}

make_images
start_runtime "$(tags_of pause)"
start "$SKIFF_BINARY" up --data-dir skiff --bind-address $ip --cluster-dns $ip \
  --container-runtime-endpoint unix:///run/containerd/containerd.sock
within 60 takes_pods
start_kube_proxy
start_dns

# This shell stays, as the process that reaps orphans.
"${@:2}" &
wait $!
