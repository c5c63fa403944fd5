//! Where there are real nodes, sets `cfg(real_nodes)` and compiles the clients of the container runtime and of gRPC probes.

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=../../proto");
    println!("cargo::rustc-check-cfg=cfg(real_nodes)");

    #[cfg(feature = "cri")]
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-cfg=real_nodes");
        tonic_prost_build::configure()
            .build_server(false)
            .compile_protos(&["cri.proto", "health.proto"], &["../../proto"])?;
    }
    Ok(())
}
