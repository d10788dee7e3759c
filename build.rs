//! Links the command at a fixed address on x86-64 Linux. Relocating Polars's tables at each start takes
//! longer than replaying a small trace.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("TARGET").is_ok_and(|target| target == "x86_64-unknown-linux-gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
