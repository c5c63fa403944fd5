# Debian's etcd 3.5, packed as skiff is.
FROM debian:trixie-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends etcd-server etcd-client
COPY deploy/rootfs /usr/local/bin/
RUN rootfs /rootfs etcd etcdctl

FROM scratch
COPY --from=build /rootfs /
USER 65532:65532
ENTRYPOINT ["etcd"]
