//! Whether the environment can be trusted.
#![allow(unsafe_code)]

/// Whether the program has more rights than whoever set its environment.
pub(crate) fn is_elevated() -> bool {
    // SAFETY: it only reads the auxiliary vector, and takes any key.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}
