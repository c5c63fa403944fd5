# A small control plane. After `docker compose up`, the kubeconfig is .skiff/compose/kubeconfig. See docs/guides/deploy.md.

x-after-apiserver: &after-apiserver
  depends_on:
    apiserver: {condition: service_healthy}

services:
  pki:
    extends: {file: deploy/compose/services.yml, service: pki}

  etcd:
    extends: {file: deploy/compose/services.yml, service: etcd}
    build: {context: ., dockerfile: deploy/etcd.Dockerfile}
    command: [--name=etcd, "--advertise-client-urls=https://etcd:2379", "--initial-advertise-peer-urls=https://etcd:2380"]
    volumes: ["etcd:/data"]
    depends_on:
      pki: {condition: service_completed_successfully}

  apiserver:
    extends: {file: deploy/compose/services.yml, service: apiserver}
    command: ["--etcd-servers=https://etcd:2379"]
    ports: ["127.0.0.1:${SKIFF_PORT:-6443}:6443"]
    depends_on:
      etcd: {condition: service_healthy}

  controller:
    <<: *after-apiserver
    extends: {file: deploy/compose/services.yml, service: controller}

  scheduler:
    <<: *after-apiserver
    extends: {file: deploy/compose/services.yml, service: scheduler}

  kubelet:
    <<: *after-apiserver
    extends: {file: deploy/compose/services.yml, service: kubelet}

  prometheus:
    <<: *after-apiserver
    extends: {file: deploy/compose/services.yml, service: prometheus}
    profiles: [prometheus]

networks:
  default:
  storage: {internal: true}

volumes:
  etcd:
  pki-authorities:
  pki-etcd:
  pki-apiserver:
  pki-controller:
  pki-scheduler:
  pki-kubelet:
  pki-prometheus:
