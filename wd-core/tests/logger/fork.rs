//! Logging after `fork`.
#![allow(unsafe_code)]

use std::{fs, io, sync::mpsc, thread};

use nix::{
    sys::wait::{WaitStatus, waitpid},
    unistd::{ForkResult, alarm, fork},
};

use crate::{child, install, messages};

#[test]
fn a_child_can_log_whatever_other_threads_were_doing() {
    child::body(|| {
        install();
        let (locked, is_locked) = mpsc::channel();
        thread::spawn(move || {
            let _stderr = io::stderr().lock();
            locked.send(()).unwrap();
            (0..2000).for_each(|_| log::warn!("parent"));
            loop {
                thread::park();
            }
        });
        is_locked.recv().unwrap();
        for _ in 0..20 {
            // SAFETY: the child only logs and exits, and libc keeps its allocator usable.
            match unsafe { fork() }.unwrap() {
                ForkResult::Parent { child } => {
                    if waitpid(child, None) != Ok(WaitStatus::Exited(child, 0)) {
                        // A panic would wait for stderr.
                        std::process::abort();
                    }
                }
                ForkResult::Child => {
                    alarm::set(60);
                    log::error!("child");
                    // SAFETY: it ends the process without running the parent's exit handlers.
                    unsafe { libc::_exit(0) }
                }
            }
        }
    });
    let dir = tempfile::tempdir().unwrap();
    let stderr = child::run(&dir, &[("D_LOG_FILE", "log"), ("DD_STDERR", "err")]);
    assert_eq!(messages(&stderr), ["child"; 20]);
    assert_eq!(fs::read_to_string(dir.path().join("log")).unwrap().matches("child\n").count(), 20);
}
