//! The structures of `wd.h`, and helpers for C strings, allocation and error returns.

use std::{
    ffi::{CStr, c_char, c_int, c_ulong},
    ptr,
};

use crate::boundary::{Code, Result, guard};

pub(super) const SVA: c_int = 1;

/// `struct uacce_dev`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Device {
    pub flags: c_int,
    pub node: c_int,
    pub api: Text<64>,
    pub algorithms: Text<384>,
    pub root: Text<256>,
    pub path: Text<256>,
    pub region_sizes: [c_ulong; 3],
}

/// `struct uacce_dev_list`.
#[repr(C)]
pub(super) struct DeviceList {
    pub device: *mut Device,
    pub next: *mut DeviceList,
}

/// A string in an array of characters.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Text<const N: usize>([u8; N]);

impl<const N: usize> Text<N> {
    /// Keeps what fits.
    pub(super) fn new(text: &str) -> Self {
        let (mut bytes, len) = ([0; N], text.len().min(N - 1));
        bytes[..len].copy_from_slice(&text.as_bytes()[..len]);
        Self(bytes)
    }

    /// Empty unless it is terminated UTF-8.
    pub(super) fn as_str(&self) -> &str {
        CStr::from_bytes_until_nul(&self.0).ok().and_then(|text| text.to_str().ok()).unwrap_or("")
    }

    pub(super) fn as_ptr(&self) -> *const c_char {
        self.0.as_ptr().cast()
    }
}

/// # Safety
/// `start` is null or a C string that lasts for `'a`.
pub(super) unsafe fn text<'a>(start: *const c_char) -> Option<&'a str> {
    // SAFETY: our caller's promise.
    (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) })?.to_str().ok()
}

/// The devices of a list.
///
/// # Safety
/// `list` is null or a list that lasts for `'a`.
pub(super) unsafe fn list_devices<'a>(list: *const DeviceList) -> impl Iterator<Item = &'a Device> {
    // SAFETY: our caller's promise covers every link and device.
    unsafe {
        std::iter::successors(list.as_ref(), |link| link.next.as_ref())
            .filter_map(|link| link.device.as_ref())
    }
}

/// Moves `value` to memory that C may `free`. Null if there is none.
pub(super) fn allocate<T>(value: T) -> *mut T {
    // SAFETY: malloc takes any size, and aligns enough for C's structures.
    unsafe {
        let place = libc::malloc(size_of::<T>()).cast::<T>();
        if !place.is_null() {
            place.write(value);
        }
        place
    }
}

/// A number, or the negated code.
pub(super) fn int_or_error(work: impl FnOnce() -> Result<c_int>) -> c_int {
    guard(Err(Code::EIO), work).unwrap_or_else(|Code(code)| -code)
}

/// A pointer, or null.
pub(super) fn pointer<T>(work: impl FnOnce() -> Option<*mut T>) -> *mut T {
    guard(None, work).unwrap_or(ptr::null_mut())
}

/// A handle or address, or what `WD_IS_ERR` recognises. It also sets `errno` then.
pub(super) fn handle_or_error(work: impl FnOnce() -> Result<usize>) -> usize {
    guard(Err(Code::EIO), work).unwrap_or_else(|code| {
        set_errno(code);
        -(code.0 as isize) as usize
    })
}

pub(super) fn set_errno(Code(code): Code) {
    // SAFETY: the place is this thread's own.
    unsafe { *libc::__errno_location() = code };
}

pub(super) fn code_of(error: &std::io::Error) -> Code {
    error.raw_os_error().map_or(Code::EIO, Code)
}
