//! Whether the environment can be trusted.
#![allow(unsafe_code)]

use std::{env, ffi::OsString};

/// An environment variable, unless it is empty, or the program has more rights than whoever set it
/// (set-uid, set-gid, file capabilities).
pub fn trusted_var(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty() && !is_elevated())
}

/// Whether the program has more rights than whoever set its environment.
pub(crate) fn is_elevated() -> bool {
    // SAFETY: it only reads the auxiliary vector, and takes any key.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}
