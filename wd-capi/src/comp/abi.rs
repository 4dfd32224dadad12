//! The layouts and values of `wd_comp.h`. Enums are plain numbers, since C may pass any.

use std::ffi::{c_char, c_int, c_void};

pub(crate) const SYNC: u8 = 0;
pub(crate) const ASYNC: u8 = 1;
pub(crate) const COMPRESS: u32 = 0;
pub(crate) const DECOMPRESS: u32 = 1;
pub(crate) const FLAT: u32 = 0;
pub(crate) const SCATTERED: u32 = 1;
pub(crate) const STREAM_END: u32 = 1;

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Req {
    /// Bytes, or a [`DataList`]; so is `dst`.
    pub(crate) src: *mut c_void,
    pub(crate) src_len: u32,
    pub(crate) dst: *mut c_void,
    pub(crate) dst_len: u32,
    pub(crate) cb: Option<unsafe extern "C" fn(*mut Req, *mut c_void) -> *mut c_void>,
    pub(crate) cb_param: *mut c_void,
    pub(crate) op_type: u32,
    pub(crate) data_fmt: u32,
    pub(crate) last: u32,
    pub(crate) status: u32,
    pub(crate) private: *mut c_void,
}

// SAFETY: UADK lets any thread complete a request.
unsafe impl Send for Req {}

#[repr(C)]
pub(crate) struct DataList {
    pub(crate) data: *mut u8,
    pub(crate) len: u32,
    pub(crate) next: *const DataList,
}

/// The start of `wd_comp_sess_setup`. The rest is about memory without SVA, which is not offered.
#[repr(C)]
pub(crate) struct SessionSetup {
    pub(crate) alg_type: u32,
    pub(crate) comp_lv: u32,
    pub(crate) win_sz: u32,
    pub(crate) op_type: u32,
    pub(crate) sched_param: *mut c_void,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Sched {
    pub(crate) name: *const c_char,
    pub(crate) sched_policy: c_int,
    pub(crate) sched_init: Option<unsafe extern "C" fn(usize, *mut c_void) -> usize>,
    pub(crate) pick_next_ctx: Option<unsafe extern "C" fn(usize, *mut c_void, c_int) -> u32>,
    pub(crate) poll_policy: Option<unsafe extern "C" fn(usize, u32, *mut u32) -> c_int>,
    pub(crate) h_sched_ctx: usize,
}

// SAFETY: UADK calls a scheduler from any thread.
unsafe impl Send for Sched {}
// SAFETY: as above.
unsafe impl Sync for Sched {}
