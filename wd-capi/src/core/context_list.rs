//! Contexts set aside for making pools with.

use std::{
    ffi::{c_char, c_int},
    mem,
};

use wd_core::wait::lock::Mutex;

use super::{
    abi::text,
    context::{Context, is_context, wd_release_ctx},
    device::{distance_to, nearest_for},
};
use crate::boundary::{Code, guard, status};

static LIST: Mutex<List> = Mutex::new(List { offered: Vec::new(), own: Vec::new() });

#[derive(Default)]
struct List {
    /// Each of the caller's contexts, with its algorithms, is handed out once.
    offered: Vec<(String, usize)>,
    /// UADK's init calls fill the list. Ours need no contexts, so one is made on demand.
    own: Vec<(Box<str>, usize)>,
}

impl List {
    fn take_offered(&mut self, algorithm: &str) -> Option<usize> {
        let fitting =
            self.offered.iter().enumerate().filter(|(_, (name, _))| name.contains(algorithm));
        let ranked = fitting.filter_map(|(index, (_, handle))| {
            Some((distance_to(Context::get(*handle).ok()?.device.node), index))
        });
        let (_, index) = ranked.min()?;
        Some(self.offered.remove(index).1)
    }

    fn own_for(&mut self, algorithm: &str) -> Option<usize> {
        let device = nearest_for(algorithm)?;
        self.own.retain(|(_, handle)| is_context(*handle));
        if let Some((_, handle)) = self.own.iter().find(|(name, _)| **name == *device.name()) {
            return Some(*handle);
        }
        let handle = Context::request(&device)?;
        self.own.push((device.name().into(), handle));
        Some(handle)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wd_insert_ctx_list(handle: usize, algorithm: *const c_char) -> c_int {
    status(|| {
        // SAFETY: the header's contract.
        let algorithm = unsafe { text(algorithm) }.filter(|_| is_context(handle));
        LIST.lock().offered.push((algorithm.ok_or(Code::EINVAL)?.into(), handle));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wd_find_ctx(algorithm: *const c_char) -> usize {
    let find = || {
        // SAFETY: the header's contract.
        let (algorithm, mut list) = (unsafe { text(algorithm) }?, LIST.lock());
        list.take_offered(algorithm).or_else(|| list.own_for(algorithm))
    };
    guard(None, find).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn wd_remove_ctx_list() {
    guard((), || mem::take(&mut *LIST.lock()).own.iter().for_each(|own| wd_release_ctx(own.1)));
}
