//! The library that `with-idxd` preloads. It shows a program the model's sysfs and nodes, and serves
//! `mmap`, `write`, ENQCMD and MOVDIR64B on them.
//!
//! Each process has a model of its own, so processes do not compete for queues.
#![cfg(target_arch = "x86_64")]
#![allow(unsafe_code)]

/// Defines libc's function `$name`, in whose body `$next` is the one that it stands in front of.
macro_rules! interpose {
    ($next:ident, fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            static NEXT: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
            let address = crate::next(&NEXT, concat!(stringify!($name), "\0"));
            // SAFETY: libc's function has this type, and gets what our caller has vouched for. On x86-64,
            // variadic integers are passed like fixed ones.
            unsafe {
                let $next: unsafe extern "C" fn($($type),*) -> $result = std::mem::transmute(address);
                $body
            }
        }
    };
}

mod machine;
mod paths;
mod portal;
mod queues;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The address of the next library's function, which `cache` keeps. `name` ends with a zero.
fn next(cache: &AtomicUsize, name: &str) -> usize {
    if cache.load(Relaxed) == 0 {
        // SAFETY: the name is a C string.
        cache
            .store(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) } as usize, Relaxed);
    }
    cache.load(Relaxed)
}
