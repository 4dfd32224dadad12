//! POSIX access control lists. With one, a file's mode no longer says who can read it: the group's
//! bits are then an upper limit for all the users and groups that the list names.

use std::os::fd::AsFd;

use rustix::{
    buffer::spare_capacity,
    fs::{XattrFlags, fgetxattr, fremovexattr, fsetxattr},
    io::Errno,
};

const NAME: &str = "system.posix_acl_access";
/// The kernel's limit on the value of an attribute.
const MAX_LEN: usize = 64 << 10;

/// The file's list, if it has one. One that cannot be read comes back empty.
pub fn read(file: impl AsFd) -> Option<Vec<u8>> {
    let mut list = Vec::with_capacity(MAX_LEN);
    match fgetxattr(file, NAME, spare_capacity(&mut list)) {
        Ok(len) => Some(list[..len].to_vec()),
        Err(Errno::NODATA | Errno::NOTSUP) => None,
        Err(_) => Some(Vec::new()),
    }
}

/// Returns whether the file now has `list`, and the mode that follows from it.
pub fn write(file: impl AsFd, list: &[u8]) -> bool {
    !list.is_empty() && fsetxattr(file, NAME, list, XattrFlags::empty()).is_ok()
}

/// Removes the list that a new file has inherited from its folder. Returns whether it now has none.
pub fn remove(file: impl AsFd) -> bool {
    matches!(fremovexattr(file, NAME), Ok(()) | Err(Errno::NODATA | Errno::NOTSUP))
}
