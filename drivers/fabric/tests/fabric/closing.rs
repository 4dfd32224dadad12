//! A descriptor that is closed twice may by then be one of the program's files.

use std::{
    ffi::c_int,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use nix::errno::Errno;
use wd_driver_fabric::Fabric;

use crate::support::*;

static CLOSED_TWICE: AtomicUsize = AtomicUsize::new(0);

/// Stands in for libc's in this whole process, libfabric included.
#[unsafe(no_mangle)]
extern "C" fn close(descriptor: c_int) -> c_int {
    // SAFETY: it is the call that the caller asked for.
    let code = unsafe { libc::syscall(libc::SYS_close, descriptor) } as c_int;
    if code != 0 && descriptor >= 0 && Errno::last() == Errno::EBADF {
        CLOSED_TWICE.fetch_add(1, Relaxed);
    }
    code
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_closes_no_descriptor_twice_and_the_peer_notices() {
    let fabric = Fabric::new();
    for uri in [LOOPBACK, "sockets://127.0.0.1:0"] {
        let mut acceptor = listen(&fabric, uri);
        for caller_leaves in [true, false] {
            let (called, caller) = join(&fabric, &mut *acceptor);
            let (mut leaving, mut staying) =
                if caller_leaves { (caller, called) } else { (called, caller) };
            leaving.say(b"goodbye");
            drive(&mut leaving, &mut staying, |end| end.messages == [b"goodbye"]);
            drop(leaving);
            staying.wait_for_error();
        }
        drop(acceptor);
        assert_eq!(CLOSED_TWICE.load(Relaxed), 0, "{uri}");
    }
}
