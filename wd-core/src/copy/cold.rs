//! Writing memory past the caches.
#![allow(unsafe_code)]

/// Like [`std::ptr::copy_nonoverlapping`].
///
/// # Safety
/// As for that function.
pub unsafe fn copy(src: *const u8, dst: *mut u8, len: usize) {
    // SAFETY: our caller's promise.
    unsafe { std::ptr::copy_nonoverlapping(src, dst, len) }
}
