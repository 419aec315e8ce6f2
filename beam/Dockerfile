# A worker for Beam's runners. From the root of the repository: docker build -f beam/Dockerfile -t dofn-worker .
FROM rust:1.95-bookworm AS build
COPY . /dofn
WORKDIR /dofn
RUN cargo build --release --locked --package dofn-cli --no-default-features --features beam

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
COPY --from=build /dofn/target/release/dofn /usr/local/bin/dofn
COPY beam/boot /opt/apache/beam/boot
# Dataflow expects this entry point, and the other runners use whichever the image has.
ENTRYPOINT ["/opt/apache/beam/boot"]
