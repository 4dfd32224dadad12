//! What glibc's allocator holds, for Rust and for the codecs in C alike.
#![allow(unsafe_code)]

/// Fixes the mmap and trim thresholds. By default glibc raises them dynamically, and each arena
/// then keeps many free MiB at its top, which `malloc_trim` does not release.
pub fn fix_thresholds() {
    #[cfg(target_env = "gnu")]
    // SAFETY: mallopt takes plain numbers, and affects no memory that has been handed out.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 16 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 1 << 20);
    }
}

/// Gives free pages back to the kernel, and returns the bytes that are allocated.
#[cfg(target_env = "gnu")]
pub fn trim_and_measure() -> Option<u64> {
    // Looked up, so that the workspace still links on glibc before 2.33.
    // SAFETY: the symbol has this type where it exists. Neither call takes a pointer, and both lock
    // each arena that they visit.
    let info = unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"mallinfo2".as_ptr());
        let mallinfo2: Option<unsafe extern "C" fn() -> libc::mallinfo2> =
            std::mem::transmute(symbol);
        libc::malloc_trim(0);
        mallinfo2?()
    };
    Some((info.uordblks + info.hblkhd) as u64)
}

#[cfg(not(target_env = "gnu"))]
pub fn trim_and_measure() -> Option<u64> {
    None
}
