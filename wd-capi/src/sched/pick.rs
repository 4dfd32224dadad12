//! A session's key, and the contexts that it names.

use std::{
    ffi::{c_int, c_void},
    sync::Arc,
};

use super::{Params, Policy, PollMethod, Region, SCHEDULERS, Scheduler};
use crate::{
    TOPOLOGY,
    boundary::{Code, Result, guard},
    comp::abi::{ASYNC, SYNC},
};

const INVALID_POS: u32 = u32::MAX;

pub(super) type Pick = unsafe extern "C" fn(usize, *mut c_void, c_int) -> u32;

/// The session's contexts, by mode. As in UADK they never change, so a program may poll just its own.
/// The engine spreads the requests all the same.
type Key = [u32; 2];

/// Sessions take a region's contexts in turn.
fn next_context(region: &mut Region) -> u32 {
    let index = region.next;
    region.next = if index < region.end { index + 1 } else { region.begin };
    index
}

impl Scheduler {
    fn key(&self, params: Option<&Params>) -> Result<Key> {
        let kind = params.map_or(0, |params| params.kind);
        let preferred = match (self.policy, params) {
            (Policy::Device, _) => params.ok_or(Code::EINVAL)?.dev_id,
            (_, Some(params)) if params.numa_id >= self.nodes.into() => return Err(Code::EINVAL),
            (_, Some(params)) if params.numa_id >= 0 => params.numa_id as u32,
            _ => TOPOLOGY.current_node(),
        };
        // The library's own contexts belong to no device.
        let must_match = self.policy == Policy::Device
            && matches!(self.poll_method, PollMethod::None | PollMethod::User(_));
        let mut regions = self.regions.lock();
        let key = [SYNC, ASYNC].map(|mode| {
            let nearest = Arc::make_mut(&mut regions)
                .iter_mut()
                .filter(|region| (region.mode, region.kind) == (mode, kind))
                .filter(|region| region.node_or_device == preferred || !must_match)
                .min_by_key(|region| {
                    (
                        region.node_or_device != preferred,
                        TOPOLOGY.distance(preferred, region.node_or_device),
                    )
                });
            nearest.map_or(INVALID_POS, next_context)
        });
        key.iter().any(|&index| index != INVALID_POS).then_some(key).ok_or(Code::EINVAL)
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

pub(super) unsafe extern "C" fn of_session(_: usize, key: *mut c_void, mode: c_int) -> u32 {
    // SAFETY: a key is null or comes from `new_key`.
    let Some(key) = (unsafe { key.cast::<Key>().as_ref() }) else { return INVALID_POS };
    key[usize::from(mode != 0)]
}

pub(super) extern "C" fn first(_: usize, _: *mut c_void, _: c_int) -> u32 {
    0
}

pub(super) extern "C" fn by_mode(_: usize, _: *mut c_void, mode: c_int) -> u32 {
    (mode != 0).into()
}
