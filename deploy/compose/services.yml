# What docker-compose.yml and docker-compose.ha.yml share. Each service sees its own keys, and no others, in /pki.

x-confined: &confined
  user: "65532:65532"
  working_dir: /pki
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "2"}

# Only the apiserver, for webhooks and real nodes, looks up names outside the project.
x-inward: &inward
  <<: *confined
  dns: 127.0.0.1

x-skiff: &skiff
  image: skiff:${SKIFF_TAG:-dev}
  pull_policy: never

x-often: &often
  interval: 3s
  timeout: 5s
  retries: 3
  start_period: 1m

services:
  pki:
    <<: [*skiff, *confined]
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    # Root, so that it can give each file to its reader.
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    network_mode: none
    restart: "no"
    entrypoint:
    - skiff
    - pki
    - --dir=/pki
    - --owner=65532:65532
    - --admin-server=https://127.0.0.1:${SKIFF_PORT:-6443}
    - --kubeconfig=/checkout/.skiff/compose/kubeconfig
    - --kubeconfig-owner-of=/checkout/docker-compose.yml
    working_dir: /
    volumes:
    - ../../.skiff:/checkout/.skiff
    - ../../docker-compose.yml:/checkout/docker-compose.yml:ro
    - pki-authorities:/pki/authorities
    - pki-etcd:/pki/etcd
    - pki-apiserver:/pki/apiserver
    - pki-controller:/pki/controller
    - pki-scheduler:/pki/scheduler
    - pki-kubelet:/pki/kubelet
    - pki-prometheus:/pki/prometheus

  etcd:
    <<: *inward
    image: skiff-etcd:${SKIFF_TAG:-dev}
    pull_policy: never
    entrypoint:
    - etcd
    - --data-dir=/data/etcd
    - --log-level=warn
    - --listen-client-urls=https://0.0.0.0:2379
    - --client-cert-auth
    - --trusted-ca-file=ca.crt
    - --cert-file=serving.crt
    - --key-file=serving.key
    - --listen-peer-urls=https://0.0.0.0:2380
    - --peer-client-cert-auth
    - --peer-cert-allowed-cn=etcd-peer
    - --peer-trusted-ca-file=ca.crt
    - --peer-cert-file=peer.crt
    - --peer-key-file=peer.key
    environment:
      ETCDCTL_ENDPOINTS: https://127.0.0.1:2379
      ETCDCTL_CACERT: ca.crt
      ETCDCTL_CERT: serving.crt
      ETCDCTL_KEY: serving.key
    healthcheck:
      <<: *often
      test: [CMD, etcdctl, get, health]
    networks: [storage]
    volumes: ["pki-etcd:/pki:ro"]

  apiserver:
    <<: [*skiff, *confined]
    entrypoint:
    - skiff
    - apiserver
    - --tls-cert-file=serving.crt
    - --tls-private-key-file=serving.key
    - --client-ca-file=ca.crt
    - --etcd-cafile=etcd-ca.crt
    - --etcd-certfile=etcd-client.crt
    - --etcd-keyfile=etcd-client.key
    - --service-account-issuer=https://kubernetes.default.svc.cluster.local
    - --service-account-signing-key-file=service-account.key
    - --service-account-key-file=service-account.key
    - --requestheader-client-ca-file=front-proxy-ca.crt
    - --requestheader-allowed-names=front-proxy-client
    - --requestheader-username-headers=X-Remote-User
    - --requestheader-uid-headers=X-Remote-Uid
    - --requestheader-group-headers=X-Remote-Group
    - --requestheader-extra-headers-prefix=X-Remote-Extra-
    - --proxy-client-cert-file=front-proxy-client.crt
    - --proxy-client-key-file=front-proxy-client.key
    - --kubelet-client-certificate=kubelet-client.crt
    - --kubelet-client-key=kubelet-client.key
    - --kubelet-certificate-authority=ca.crt
    - --service-cluster-ip-range=10.96.0.0/12
    - --allow-privileged
    - --journal
    healthcheck:
      <<: *often
      test: [CMD, skiff, probe, "https://127.0.0.1:6443/readyz"]
    networks: [default, storage]
    volumes: ["pki-apiserver:/pki:ro"]

  controller:
    <<: [*skiff, *inward]
    command:
    - controller
    - --kubeconfig=kubeconfig
    - --tls-cert-file=serving.crt
    - --tls-private-key-file=serving.key
    - --client-ca-file=ca.crt
    - --root-ca-file=ca.crt
    - --service-account-private-key-file=service-account.key
    - --cluster-signing-cert-file=ca.crt
    - --cluster-signing-key-file=ca.key
    - --allocate-node-cidrs
    - --cluster-cidr=10.128.0.0/9
    healthcheck:
      <<: *often
      test: [CMD, skiff, probe, "https://127.0.0.1:10257/readyz"]
    volumes: ["pki-controller:/pki:ro"]

  scheduler:
    <<: [*skiff, *inward]
    command:
    - scheduler
    - --kubeconfig=kubeconfig
    - --tls-cert-file=serving.crt
    - --tls-private-key-file=serving.key
    - --client-ca-file=ca.crt
    healthcheck:
      <<: *often
      test: [CMD, skiff, probe, "https://127.0.0.1:10259/readyz"]
    volumes: ["pki-scheduler:/pki:ro"]

  kubelet:
    <<: [*skiff, *inward]
    command:
    - kubelet
    - --kubeconfig=kubeconfig
    - --tls-cert-file=serving.crt
    - --tls-private-key-file=serving.key
    - --client-ca-file=ca.crt
    - --advertise-host=kubelet
    - --nodes=${SKIFF_NODES:-3}
    healthcheck:
      <<: *often
      test: [CMD, skiff, probe, "https://127.0.0.1:10250/readyz"]
    volumes: ["pki-kubelet:/pki:ro"]

  balancer:
    <<: *inward
    image: ${SKIFF_HAPROXY_IMAGE:-haproxy:3.0-alpine}
    entrypoint: [haproxy, -W, -db, -f, /etc/haproxy.cfg]
    working_dir: /
    stop_signal: SIGTERM
    volumes: ["./haproxy.cfg:/etc/haproxy.cfg:ro"]

  prometheus:
    <<: *inward
    image: ${SKIFF_PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    entrypoint:
    - prometheus
    - --config.file=/etc/prometheus.yml
    - --storage.tsdb.path=/data
    - --storage.tsdb.retention.size=256MB
    - --log.level=warn
    ports: ["127.0.0.1:${SKIFF_PROMETHEUS_PORT:-9090}:9090"]
    tmpfs: ["/data:mode=1777"]
    volumes:
    - pki-prometheus:/pki:ro
    - ./prometheus.yml:/etc/prometheus.yml:ro
