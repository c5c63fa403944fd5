# The control plane with no single etcd member, apiserver, controller or scheduler that it cannot lose.
# Use it in place of docker-compose.yml: `docker compose -f docker-compose.ha.yml up`. See docs/guides/deploy.md.

x-member: &member
  extends: {file: deploy/compose/services.yml, service: etcd}
  environment:
    ETCD_INITIAL_CLUSTER: etcd-1=https://etcd-1:2380,etcd-2=https://etcd-2:2380,etcd-3=https://etcd-3:2380
    # A peer is known by its authority and its common name. Looking up each host that its certificate names too
    # would stall every new connection while one of them is down.
    ETCD_EXPERIMENTAL_PEER_SKIP_CLIENT_SAN_VERIFICATION: "true"
  depends_on:
    pki: {condition: service_completed_successfully}

x-after-balancer: &after-balancer
  depends_on: [balancer]

services:
  pki:
    extends: {file: deploy/compose/services.yml, service: pki}
    command: ["--server=https://balancer:6443", "--etcd-hosts=etcd-1,etcd-2,etcd-3"]

  etcd-1:
    <<: *member
    build: {context: ., dockerfile: deploy/etcd.Dockerfile}
    command: [--name=etcd-1, "--advertise-client-urls=https://etcd-1:2379", "--initial-advertise-peer-urls=https://etcd-1:2380"]
    volumes: ["etcd-1:/data"]

  etcd-2:
    <<: *member
    command: [--name=etcd-2, "--advertise-client-urls=https://etcd-2:2379", "--initial-advertise-peer-urls=https://etcd-2:2380"]
    volumes: ["etcd-2:/data"]

  etcd-3:
    <<: *member
    command: [--name=etcd-3, "--advertise-client-urls=https://etcd-3:2379", "--initial-advertise-peer-urls=https://etcd-3:2380"]
    volumes: ["etcd-3:/data"]

  apiserver:
    extends: {file: deploy/compose/services.yml, service: apiserver}
    scale: 2
    command:
    - --etcd-servers=https://etcd-1:2379,https://etcd-2:2379,https://etcd-3:2379
    # Time for the balancer to see /readyz fail.
    - --shutdown-delay-duration=3s
    depends_on:
      etcd-1: {condition: service_healthy}
      etcd-2: {condition: service_healthy}
      etcd-3: {condition: service_healthy}

  balancer:
    extends: {file: deploy/compose/services.yml, service: balancer}
    ports: ["127.0.0.1:${SKIFF_PORT:-6443}:6443"]
    depends_on:
      apiserver: {condition: service_healthy}

  controller:
    <<: *after-balancer
    extends: {file: deploy/compose/services.yml, service: controller}
    scale: 2

  scheduler:
    <<: *after-balancer
    extends: {file: deploy/compose/services.yml, service: scheduler}
    scale: 2

  kubelet:
    <<: *after-balancer
    extends: {file: deploy/compose/services.yml, service: kubelet}

  prometheus:
    <<: *after-balancer
    extends: {file: deploy/compose/services.yml, service: prometheus}
    profiles: [prometheus]

networks:
  default:
  storage: {internal: true}

volumes:
  etcd-1:
  etcd-2:
  etcd-3:
  pki-authorities:
  pki-etcd:
  pki-apiserver:
  pki-controller:
  pki-scheduler:
  pki-kubelet:
  pki-prometheus:
