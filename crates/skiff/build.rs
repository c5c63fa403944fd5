//! Has the linker lay a release build out by `layout.ld`, which lowers each process's resident memory.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=layout.ld");

    let is_linux = var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux");
    let is_release = var("PROFILE").is_ok_and(|profile| profile == "release");
    // mold and gold cannot read the script.
    let has_chosen_linker = var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|it| it.contains("-fuse-ld"));

    if is_linux && is_release && !has_chosen_linker {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/layout.ld");
        println!("cargo::rustc-link-arg-bins=-T{script}");
    }
}
