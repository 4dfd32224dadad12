//! Where sysfs is.
#![allow(unsafe_code)]

use std::{env, path::PathBuf};

/// The directory that stands for `/sys`: `WD_SYSFS_ROOT` if that is set and not empty.
///
/// A program that runs with more rights than its caller (set-uid, set-gid, file capabilities)
/// ignores the variable.
pub fn sysfs_root() -> PathBuf {
    // SAFETY: it only reads the auxiliary vector, and takes any key.
    let privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    match env::var_os("WD_SYSFS_ROOT") {
        Some(root) if !privileged && !root.is_empty() => root.into(),
        _ => "/sys".into(),
    }
}
