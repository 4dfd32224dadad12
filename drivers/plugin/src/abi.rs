//! The layouts of `wd_plugin.h`, which says what each field means.
#![allow(missing_docs)]

use std::ffi::{c_char, c_void};

pub const VERSION: u32 = 1;

pub const OK: u32 = 0;
pub const OUTPUT_FULL: u32 = 1;
pub const CORRUPT: u32 = 2;
pub const TRUNCATED: u32 = 3;
pub const CHECKSUM: u32 = 4;
pub const DECLINED: u32 = 5;
pub const FAILED: u32 = 6;
pub const END: u32 = 7;

pub const YES: u32 = 1;

pub const OP_COMPRESSION: u32 = 1;
pub const OP_COPY: u32 = 2;
pub const OP_SUM: u32 = 3;

/// Whether only a later version of the header has this operation.
pub const fn is_later_operation(operation: u32) -> bool {
    operation > OP_SUM
}

pub const TASK_COMPRESS: u32 = 1;
pub const TASK_DECOMPRESS: u32 = 2;
pub const TASK_CHUNK: u32 = 3;
pub const TASK_COPY: u32 = 32;
pub const TASK_FILL: u32 = 33;
pub const TASK_COPY_CRC32: u32 = 34;
pub const TASK_COPY_CRC32C: u32 = 35;
pub const TASK_COPY_CRC64_NVME: u32 = 36;
pub const TASK_CRC32: u32 = 48;
pub const TASK_CRC32C: u32 = 49;
pub const TASK_CRC64_NVME: u32 = 50;

pub const HINT_COLD: u32 = 1;

pub const FORMAT_DEFLATE: u32 = 1;
pub const FORMAT_ZLIB: u32 = 2;
pub const FORMAT_GZIP: u32 = 3;
pub const FORMAT_ZSTD: u32 = 4;
pub const FORMAT_LZ4: u32 = 5;
pub const FORMAT_LZ4_BLOCK: u32 = 6;

pub const DEVICE_SIMULATED: u32 = 1;

pub const LOG_ERROR: u32 = 1;
pub const LOG_WARN: u32 = 2;
pub const LOG_INFO: u32 = 3;
pub const LOG_DEBUG: u32 = 4;

pub type Cause = *const c_char;
pub type Entry = unsafe extern "C" fn(*const Host) -> *const Plugin;
pub type Probe = unsafe extern "C" fn(u32, *mut *const Device, *mut Cause) -> u32;
pub type Accepts = unsafe extern "C" fn(*mut c_void, *const Job, *mut Lengths) -> u32;
pub type Run = unsafe extern "C" fn(*mut c_void, *const Job, *mut Report);
pub type Open = unsafe extern "C" fn(*mut c_void, *mut Opening) -> u32;
pub type Submit = unsafe extern "C" fn(*mut c_void, *const Job, usize, *mut Cause) -> u32;
pub type Reap =
    unsafe extern "C" fn(*mut c_void, *mut Report, usize, *mut usize, *mut Cause) -> u32;
pub type Arm = unsafe extern "C" fn(*mut c_void) -> i32;
pub type Quiesce = unsafe extern "C" fn(*mut c_void) -> u32;
pub type Close = unsafe extern "C" fn(*mut c_void);

/// The size of a struct, as its first field holds it.
pub const fn size<T>() -> u32 {
    size_of::<T>() as u32
}

/// Declares the structs, and lists their layouts for the test that compares them with the header.
macro_rules! structs {
    ($($name:ident = $c_name:literal { $($field:ident: $type:ty,)* })*) => {
        $(
            #[derive(Clone, Copy, Debug)]
            #[repr(C)]
            pub struct $name { $(pub $field: $type,)* }
        )*

        /// Each struct's name in C and size, with each field's name, offset and size.
        #[cfg(test)]
        pub(crate) const LAYOUTS: &[Layout] = &[$((
            $c_name,
            size_of::<$name>(),
            &[$((stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>())),*],
        )),*];
    };
}

#[cfg(test)]
type Layout = (&'static str, usize, &'static [(&'static str, usize, usize)]);

structs! {
    Job = "wd_job" {
        size: u32,
        task: u32,
        format: u32,
        level: i32,
        tag: u64,
        src: *const u8,
        src_len: usize,
        dst: *mut u8,
        dst_len: usize,
    }
    Report = "wd_result" {
        size: u32,
        status: u32,
        tag: u64,
        consumed: usize,
        produced: usize,
        cause: Cause,
        checksum: u32,
        reserved: u32,
    }
    ComputeOps = "wd_compute_ops" {
        size: u32,
        run: Option<Run>,
    }
    Uacce = "wd_uacce" {
        size: u32,
        fd: i32,
        name: *const c_char,
        api: *const c_char,
        algorithms: *const c_char,
        mmio: *mut c_void,
        mmio_len: usize,
        dus: *mut c_void,
        dus_len: usize,
        ioctl: unsafe extern "C" fn(*const Uacce, u32, *mut c_void, usize) -> i32,
        start: unsafe extern "C" fn(*const Uacce) -> i32,
        stop: unsafe extern "C" fn(*const Uacce) -> i32,
        write_register: unsafe extern "C" fn(*const Uacce, usize, u64) -> i32,
        refresh: unsafe extern "C" fn(*const Uacce) -> i32,
    }
    Opening = "wd_opening" {
        size: u32,
        lane: u32,
        uacce: *const Uacce,
        queue: *mut c_void,
        depth: u32,
        cause: Cause,
    }
    QueueOps = "wd_queue_ops" {
        size: u32,
        open: Option<Open>,
        submit: Option<Submit>,
        reap: Option<Reap>,
        arm: Option<Arm>,
        quiesce: Option<Quiesce>,
        close: Option<Close>,
    }
    Lengths = "wd_lengths" {
        size: u32,
        shortest: usize,
        longest: usize,
    }
    Device = "wd_device" {
        size: u32,
        operation: u32,
        name: *const c_char,
        this: *mut c_void,
        node: i32,
        rank: u32,
        flags: u32,
        uacce: *const c_char,
        accepts: Option<Accepts>,
        compute: *const ComputeOps,
        queue: *const QueueOps,
    }
    Plugin = "wd_plugin" {
        size: u32,
        abi_version: u32,
        job_size: u32,
        result_size: u32,
        name: *const c_char,
        probe: Option<Probe>,
    }
    Host = "wd_host" {
        size: u32,
        abi_version: u32,
        log: unsafe extern "C" fn(u32, *const c_char),
    }
}
