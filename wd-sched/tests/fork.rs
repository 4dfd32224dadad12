//! This is the binary's only test, so that no other is halfway through something at the fork.
#![allow(unsafe_code)]

#[path = "sched/toy.rs"]
#[expect(dead_code)]
mod toy;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use toy::*;
use wd_core::Error;
use wd_sched::{BuiltinDrivers, Engine};

#[test]
fn a_child_keeps_drivers_that_cannot_be_loaded_again() {
    static IS_GONE: AtomicBool = AtomicBool::new(false);
    let load: BuiltinDrivers<Invert> = |_| match IS_GONE.swap(true, Relaxed) {
        false => Ok(vec![Arc::new(soft(invert))]),
        true => Err(Error::truncated()),
    };
    let session = Engine::builder().build().unwrap().session((), Default::default(), load).unwrap();
    let mut status = -1;
    // SAFETY: no other thread is at work, and the child ends without returning.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(session.call((), &[1], &mut [0]).is_err().into()),
            child => assert_eq!(libc::waitpid(child, &mut status, 0), child),
        }
    }
    assert_eq!(status, 0);
}
