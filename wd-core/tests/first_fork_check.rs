//! Alone in its process, which must never make a `ForkCheck` itself.
#![allow(unsafe_code)]

use std::{hint::black_box, thread, time::Duration};

use wd_core::ForkCheck;

/// Starts a child that exits with 0 if `work` returns true in time.
fn start_child(seconds: u32, work: impl FnOnce() -> bool) -> libc::pid_t {
    // SAFETY: the alarm ends a child that meets a held lock, and it never returns into the test.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(seconds);
            libc::_exit((!work()).into());
        }
        child
    }
}

fn has_succeeded(child: libc::pid_t) -> bool {
    let mut status = -1;
    // SAFETY: the status is ours.
    unsafe { libc::waitpid(child, &mut status, 0) == child && status == 0 }
}

#[test]
fn a_fork_may_interrupt_the_first_fork_check() {
    // Its pages make each fork slow, and so the race wide.
    let _memory = black_box(vec![1_u8; 32 << 20]);
    let race = || {
        thread::spawn(|| {
            thread::sleep(Duration::from_micros(300));
            ForkCheck::new()
        });
        let check = || !ForkCheck::new().is_forked_child();
        Vec::from_iter((0..10).map(|_| start_child(30, check))).into_iter().all(has_succeeded)
    };
    assert!((0..60).all(|_| has_succeeded(start_child(100, race))));
}
