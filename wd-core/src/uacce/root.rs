//! Where sysfs is.

use std::{env, path::PathBuf};

use crate::privilege;

/// The directory that stands for `/sys`: `WD_SYSFS_ROOT` if that is set and not empty.
///
/// A program that runs with more rights than its caller (set-uid, set-gid, file capabilities)
/// ignores the variable.
pub fn sysfs_root() -> PathBuf {
    match env::var_os("WD_SYSFS_ROOT") {
        Some(root) if !privilege::is_elevated() && !root.is_empty() => root.into(),
        _ => "/sys".into(),
    }
}
