//! Where sysfs is.

use std::path::PathBuf;

use crate::trusted_var;

/// The directory that stands for `/sys`: `WD_SYSFS_ROOT` if that is set and not empty.
///
/// A program that runs with more rights than its caller (set-uid, set-gid, file capabilities)
/// ignores the variable.
pub fn sysfs_root() -> PathBuf {
    trusted_var("WD_SYSFS_ROOT").map_or_else(|| "/sys".into(), PathBuf::from)
}
