//! UADK's C interface on wd: `libwd.so.2` and `libwd_comp.so.2`, for programs that compress through
//! UADK. They get wd's scheduler, failover and CPU fallback by swapping the libraries. It has no Rust API.
//!
//! ```sh
//! make -C wd-capi install PREFIX=$HOME/wd
//! cc hello.c -I$HOME/wd/include -L$HOME/wd/lib -Wl,-rpath,$HOME/wd/lib -lwd_comp -lwd
//! ```
//!
//! ```c
//! #include <stdio.h>
//! #include <uadk/wd_comp.h>
//! #include <uadk/wd_sched.h>
//!
//! int main(void)
//! {
//!     char text[] = "hello, hello, hello", packed[100];
//!     struct wd_comp_sess_setup setup = { .alg_type = WD_GZIP, .comp_lv = WD_COMP_L6 };
//!     struct wd_comp_req req = { .src = text, .src_len = sizeof text - 1,
//!                                .dst = packed, .dst_len = sizeof packed };
//!
//!     if (wd_comp_init2("gzip", SCHED_POLICY_RR, TASK_MIX))
//!         return 1;
//!     handle_t session = wd_comp_alloc_sess(&setup);
//!     if (!session || wd_do_comp_sync(session, &req) || req.status)
//!         return 1;
//!     fwrite(packed, 1, req.dst_len, stdout);
//!     wd_comp_free_sess(session);
//!     wd_comp_uninit2();
//! }
//! ```
//!
//! `docs/porting/uadk.md` lists the settings, and where wd differs from UADK.
//!
//! # Inside
//!
//! All of this goes into `libwd.so.2`. A function `F` of `libwd_comp.so.2` is
//! exported as `wd_private_F`, to which that library forwards, so that all state is in one place.
//!
//! Every export trusts its caller as a C function does: a pointer is null, or is what the header says.
#![allow(unsafe_code)]

mod boundary;
mod comp;
mod core;
mod handle;
mod sched;
mod settings;
mod zlib;

use std::sync::LazyLock;

use wd_core::Topology;

static TOPOLOGY: LazyLock<Topology> = LazyLock::new(Topology::load);
