//! Links the command so that it starts sooner.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let setting = |name| env::var(name).unwrap_or_default();
    let is_static = setting("CARGO_CFG_TARGET_FEATURE").split(',').any(|name| name == "crt-static");
    if setting("CARGO_CFG_TARGET_OS") == "linux"
        && setting("CARGO_CFG_TARGET_ENV") == "gnu"
        && !is_static
    {
        // Link the unwinder statically, as `-static-libgcc` does for C, so that there is one
        // library less to load.
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    }
}
