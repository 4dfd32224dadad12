//! A session's key, and the context for each of its requests.

use std::{
    ffi::{c_int, c_void},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use super::{Params, Policy, Region, SCHEDULERS, Scheduler, Source, TOPOLOGY};
use crate::{
    boundary::{Code, Result, guard},
    comp::abi::{ASYNC, SYNC},
};

const INVALID_POS: u32 = u32::MAX;

pub(super) type Pick = unsafe extern "C" fn(usize, *mut c_void, c_int) -> u32;

/// By mode. It is released with `free`, so it owns nothing.
type Key = [Cursor; 2];

struct Cursor {
    begin: u32,
    end: u32,
    next: AtomicU32,
}

#[inline]
fn after(index: u32, begin: u32, end: u32) -> u32 {
    if index < end { index + 1 } else { begin }
}

impl Cursor {
    /// Sessions start at different contexts.
    fn new(region: Option<&mut Region>) -> Self {
        let Some(&mut Region { begin, end, ref mut next, .. }) = region else {
            return Self { begin: INVALID_POS, end: INVALID_POS, next: INVALID_POS.into() };
        };
        let first = *next;
        *next = after(first, begin, end);
        Self { begin, end, next: first.into() }
    }
}

impl Scheduler {
    fn key(&self, params: Option<&Params>) -> Result<Key> {
        let kind = params.map_or(0, |params| params.kind);
        let home = match (self.policy, params) {
            (Policy::Device, _) => params.ok_or(Code::EINVAL)?.dev_id,
            (_, Some(params)) if params.numa_id >= self.nodes.into() => return Err(Code::EINVAL),
            (_, Some(params)) if params.numa_id >= 0 => params.numa_id as u32,
            _ => TOPOLOGY.current_node(),
        };
        // The library's own contexts belong to no device.
        let must_be_home =
            self.policy == Policy::Device && matches!(self.source, Source::None | Source::User(_));
        let mut regions = self.regions.lock();
        let key = [SYNC, ASYNC].map(|mode| {
            let nearest = Arc::make_mut(&mut regions)
                .iter_mut()
                .filter(|region| (region.mode, region.kind) == (mode, kind))
                .filter(|region| region.place == home || !must_be_home)
                .min_by_key(|region| (region.place != home, TOPOLOGY.distance(home, region.place)));
            Cursor::new(nearest)
        });
        key.iter().any(|cursor| cursor.begin != INVALID_POS).then_some(key).ok_or(Code::EINVAL)
    }
}

/// `sched_init`: a key, null if the policy needs none, or a negated code.
pub(super) unsafe extern "C" fn new_key(handle: usize, params: *mut c_void) -> usize {
    let key = guard(Err(Code::EIO), || {
        let scheduler = SCHEDULERS.get(handle).ok_or(Code::EINVAL)?;
        if matches!(scheduler.policy, Policy::None | Policy::Single) {
            return Ok(0);
        }
        // SAFETY: these policies take null or a `sched_params`.
        let key = scheduler.key(unsafe { params.cast::<Params>().as_ref() })?;
        // SAFETY: any size may be asked for.
        let memory = unsafe { libc::malloc(size_of::<Key>()) }.cast::<Key>();
        if memory.is_null() {
            return Err(Code::ENOMEM);
        }
        // SAFETY: it is fresh, and large and aligned enough.
        unsafe { memory.write(key) };
        Ok(memory as usize)
    });
    key.unwrap_or_else(|Code(code)| (code as usize).wrapping_neg())
}

pub(super) unsafe extern "C" fn in_turn(_: usize, key: *mut c_void, mode: c_int) -> u32 {
    // SAFETY: a key is null or comes from `new_key`.
    let Some(key) = (unsafe { key.cast::<Key>().as_ref() }) else { return INVALID_POS };
    let Cursor { begin, end, next } = &key[usize::from(mode != 0)];
    // Threads that share a session may pick the same context, which is harmless.
    let index = next.load(Ordering::Relaxed);
    next.store(after(index, *begin, *end), Ordering::Relaxed);
    index
}

pub(super) extern "C" fn first(_: usize, _: *mut c_void, _: c_int) -> u32 {
    0
}

pub(super) extern "C" fn by_mode(_: usize, _: *mut c_void, mode: c_int) -> u32 {
    (mode != 0).into()
}
