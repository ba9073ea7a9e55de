//! Compiles the freestanding init, which the library embeds.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const CODEGEN: &[&str] = &[
    "panic=abort",
    "opt-level=s",
    "lto",
    "codegen-units=1",
    "strip=symbols",
    "relocation-model=static",
    "link-arg=-nostdlib",
    "link-arg=-static",
];

fn main() {
    println!("cargo::rerun-if-changed=init");
    // The fuzz targets get the test hooks from a wrapper, and cargo would not notice one come or go.
    println!("cargo::rerun-if-env-changed=RUSTC_WRAPPER");
    let target = env::var("TARGET").expect("cargo sets TARGET");
    if !target.contains("-linux-")
        || !(target.starts_with("x86_64-") || target.starts_with("aarch64-"))
    {
        println!(
            "cargo::error=bellglass runs on Linux for x86-64 and aarch64, and {target} is neither"
        );
        return;
    }

    compile(&target, "init", &[]);
    compile(&target, "init-with-supervisor", &["--cfg=supervisor"]);
}

/// rustc is called directly, so the outer RUSTFLAGS (sanitizers, coverage) never reach a program with no runtime.
fn compile(target: &str, name: &str, flags: &[&str]) {
    let mut rustc = Command::new(env::var_os("RUSTC").expect("cargo sets RUSTC"));
    rustc.args([
        "--edition=2024",
        "--crate-name=bellglass_init",
        "--target",
        target,
        "init/main.rs",
        "-o",
    ]);
    rustc
        .arg(PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join(name))
        .args(flags);
    rustc.args(CODEGEN.iter().map(|option| format!("-C{option}")));
    if target.ends_with("-musl") {
        rustc.arg("-Clink-self-contained=no");
    }
    let linker = env::var("RUSTC_LINKER").ok();
    // A linker that is called without a C compiler adds no build id, and knows no `-Wl`.
    if !linker.as_ref().is_some_and(|linker| linker.ends_with("ld")) {
        rustc.arg("-Clink-arg=-Wl,--build-id=none");
    }
    rustc.args(linker.map(|linker| format!("-Clinker={linker}")));
    assert!(
        rustc.status().expect("rustc starts").success(),
        "init did not compile"
    );
}
