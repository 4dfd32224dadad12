//! Sending idxd's paths to the model's tree of plain files.

use std::{
    ffi::{CStr, CString, c_char, c_int, c_uint, c_void},
    os::unix::ffi::OsStrExt,
};

use crate::{machine, queues};

const DIRECTORIES: [&str; 4] = ["/sys/bus/dsa", "/sys/module/idxd", "/dev/dsa", "/dev/iax"];

/// # Safety
/// `path` must be null or a C string.
unsafe fn ours<'a>(path: *const c_char) -> Option<&'a str> {
    // SAFETY: our caller's promise.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?.to_str().ok()?;
    let is_below = |it: &&str| {
        path.strip_prefix(it).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    DIRECTORIES.iter().any(is_below).then_some(path)
}

/// Calls `next` with `path`, or with what stands for it.
///
/// # Safety
/// `path` must be null or a C string.
unsafe fn redirect<T>(path: *const c_char, next: impl FnOnce(*const c_char) -> T) -> T {
    // SAFETY: our caller's promise.
    let Some(ours) = (unsafe { ours(path) }) else { return next(path) };
    let moved = CString::new([machine::root().as_os_str().as_bytes(), ours.as_bytes()].concat());
    next(moved.expect("neither part has a zero").as_ptr())
}

/// Like [`redirect`], and opens the model's queue too if `path` is a node.
///
/// # Safety
/// `path` must be null or a C string.
unsafe fn open_path(path: *const c_char, next: impl FnOnce(*const c_char) -> c_int) -> c_int {
    // SAFETY: our caller's promise.
    let (fd, node) = unsafe { (redirect(path, next), ours(path)) };
    match node.and_then(|path| path.strip_prefix("/dev/")).filter(|node| node.contains("/wq")) {
        Some(node) if fd >= 0 => queues::attach(fd, node),
        _ => fd,
    }
}

macro_rules! redirected {
    ($($by:ident: fn $name:ident($($dir:ident)?; $($argument:ident: $type:ty),*) -> $result:ty;)+) => {$(
        interpose!(next, fn $name($($dir: c_int,)? path: *const c_char $(, $argument: $type)*) -> $result {
            $by(path, |path| next($($dir,)? path $(, $argument)*))
        });
    )+};
}

type Pointer = *mut c_void;

redirected! {
    open_path: fn open(; flags: c_int, mode: c_uint) -> c_int;
    open_path: fn open64(; flags: c_int, mode: c_uint) -> c_int;
    open_path: fn __open_2(; flags: c_int) -> c_int;
    open_path: fn __open64_2(; flags: c_int) -> c_int;
    open_path: fn openat(dir; flags: c_int, mode: c_uint) -> c_int;
    open_path: fn openat64(dir; flags: c_int, mode: c_uint) -> c_int;
    redirect: fn fopen(; mode: Pointer) -> Pointer;
    redirect: fn fopen64(; mode: Pointer) -> Pointer;
    redirect: fn opendir(;) -> Pointer;
    redirect: fn scandir(; list: Pointer, filter: Pointer, order: Pointer) -> c_int;
    redirect: fn scandir64(; list: Pointer, filter: Pointer, order: Pointer) -> c_int;
    redirect: fn access(; mode: c_int) -> c_int;
    redirect: fn stat(; out: Pointer) -> c_int;
    redirect: fn stat64(; out: Pointer) -> c_int;
    redirect: fn lstat(; out: Pointer) -> c_int;
    redirect: fn lstat64(; out: Pointer) -> c_int;
    redirect: fn statx(dir; flags: c_int, mask: c_uint, out: Pointer) -> c_int;
    redirect: fn realpath(; out: Pointer) -> Pointer;
    redirect: fn __realpath_chk(; out: Pointer, len: usize) -> Pointer;
}
