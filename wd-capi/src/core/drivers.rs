//! UADK's registry of C drivers, which stays empty: wd's drivers are written in Rust.

use std::{
    ffi::{c_char, c_int, c_void},
    ptr,
};

use super::{abi::text, device::ALGORITHMS};
use crate::boundary::{Code, start_logging, status};

type Driver = *mut c_void;

/// A zeroed `struct wd_alg_list`: the head of a list with no members.
static mut HEAD: [u64; 52] = [0; 52];

fn unsupported(call: &str) -> c_int {
    status(|| {
        start_logging();
        log::error!("{call}: wd does not run UADK's C drivers");
        Err(Code(libc::EOPNOTSUPP))
    })
}

#[unsafe(no_mangle)]
extern "C" fn wd_alg_driver_register(_: Driver) -> c_int {
    unsupported("wd_alg_driver_register")
}

#[unsafe(no_mangle)]
extern "C" fn wd_alg_driver_init(_: Driver, _config: *mut c_void) -> c_int {
    unsupported("wd_alg_driver_init")
}

#[unsafe(no_mangle)]
extern "C" fn wd_alg_driver_send(_: Driver, _context: usize, _message: *mut c_void) -> c_int {
    unsupported("wd_alg_driver_send")
}

#[unsafe(no_mangle)]
extern "C" fn wd_alg_driver_recv(_: Driver, _context: usize, _message: *mut c_void) -> c_int {
    unsupported("wd_alg_driver_recv")
}

/// `-EACCES` tells UADK's callers that no driver reports the usage, so they should try sysfs.
#[unsafe(no_mangle)]
extern "C" fn wd_alg_get_dev_usage(
    device: *const c_char,
    algorithm: *const c_char,
    _: u8,
) -> c_int {
    if device.is_null() || algorithm.is_null() { -libc::EINVAL } else { -libc::EACCES }
}

#[unsafe(no_mangle)]
extern "C" fn wd_request_drv(_algorithm: *const c_char, _no_hardware: bool) -> Driver {
    unsupported("wd_request_drv");
    ptr::null_mut()
}

#[unsafe(no_mangle)]
extern "C" fn wd_drv_alg_support(_algorithm: *const c_char, _: Driver) -> bool {
    false
}

#[unsafe(no_mangle)]
extern "C" fn wd_get_alg_head() -> *mut c_void {
    (&raw mut HEAD).cast()
}

#[unsafe(no_mangle)]
extern "C" fn wd_alg_driver_unregister(_: Driver) {}

#[unsafe(no_mangle)]
extern "C" fn wd_alg_driver_exit(_: Driver) {}

#[unsafe(no_mangle)]
extern "C" fn wd_release_drv(_: Driver) {}

#[unsafe(no_mangle)]
extern "C" fn wd_enable_drv(_: Driver) {}

#[unsafe(no_mangle)]
extern "C" fn wd_disable_drv(_: Driver) {}

/// Each compression algorithm is a type of its own.
#[unsafe(no_mangle)]
unsafe extern "C" fn wd_get_alg_type(algorithm: *const c_char, kind: *mut c_char) -> c_int {
    status(|| {
        // SAFETY: the header's contract.
        let name = unsafe { text(algorithm) }.filter(|name| ALGORITHMS.contains(name));
        let len = name.filter(|_| !kind.is_null()).ok_or(Code::EINVAL)?.len();
        // SAFETY: the caller has room for an algorithm's name and its terminator.
        unsafe { ptr::copy(algorithm, kind, len + 1) };
        Ok(())
    })
}
