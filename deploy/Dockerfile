# skiff and the libraries that it loads, and nothing else. Build it from the root of the repository.
FROM rust:1.95-slim-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked && deploy/rootfs /rootfs target/release/skiff

# scripts/images builds this stage alone, from local programs.
FROM scratch
COPY --from=build /rootfs /
USER 65532:65532
ENTRYPOINT ["skiff"]
