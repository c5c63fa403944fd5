//! Compiles the clients of the container runtime and of gRPC probes.

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=../../proto");
    tonic_prost_build::configure()
        .build_server(false)
        .compile_protos(&["cri.proto", "health.proto"], &["../../proto"])
}
