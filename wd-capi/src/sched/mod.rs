//! `wd_sched.h`: the schedulers that a program can ask for instead of writing its own.

mod pick;
mod poll;

use std::{collections::BTreeSet, ffi::c_int, ptr, sync::Arc};

use wd_core::wait::lock::Mutex;

use crate::{
    boundary::{Code, Result, guard, status},
    comp::abi::{ASYNC, Sched},
    handle::Table,
};
pub(crate) use poll::PollMethod;

/// Linux has no more.
const MAX_NODES: u16 = 1024;
const MAX_DEVICES: usize = 16;

static SCHEDULERS: Table<Scheduler> = Table::new(7);
/// The addresses that `wd_sched_rr_alloc` has given out.
static ALLOCATED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Policy {
    RoundRobin,
    /// Context 0 does everything.
    None,
    /// Context 0 is sync, and context 1 is async.
    Single,
    /// Round robin within the device that a session names.
    Device,
}

impl Policy {
    pub(crate) fn from_number(number: u32) -> Result<Self> {
        let all = [Self::RoundRobin, Self::None, Self::Single, Self::Device];
        all.get(number as usize).copied().ok_or(Code::EINVAL)
    }
}

/// `struct sched_params`.
#[repr(C)]
pub(crate) struct Params {
    pub(crate) numa_id: c_int,
    pub(crate) kind: u8,
    pub(crate) mode: u8,
    pub(crate) begin: u32,
    pub(crate) end: u32,
    pub(crate) dev_id: u32,
}

/// The contexts `begin..=end`, which serve one mode and kind of request.
#[derive(Clone)]
struct Region {
    /// A node, or with [`Policy::Device`] a device.
    node_or_device: u32,
    mode: u8,
    kind: u8,
    begin: u32,
    end: u32,
    /// Where the next session starts.
    next: u32,
}

struct Scheduler {
    policy: Policy,
    kinds: u8,
    nodes: u16,
    poll_method: PollMethod,
    /// Polling takes a snapshot, so that callbacks run with no lock held.
    regions: Mutex<Arc<Vec<Region>>>,
}

/// A scheduler, which lasts until [`release`].
pub(crate) fn create(
    policy: Policy,
    kinds: u8,
    nodes: u16,
    poll_method: PollMethod,
) -> Result<Sched> {
    if kinds == 0 || policy != Policy::Device && !(1..=MAX_NODES).contains(&nodes) {
        return Err(Code::EINVAL);
    }
    let (name, pick): (_, pick::Pick) = match policy {
        Policy::RoundRobin => (c"RR scheduler", pick::of_session),
        Policy::None => (c"None scheduler", pick::first),
        Policy::Single => (c"Single scheduler", pick::by_mode),
        Policy::Device => (c"Device RR scheduler", pick::of_session),
    };
    let scheduler = Scheduler { policy, kinds, nodes, poll_method, regions: Mutex::default() };
    Ok(Sched {
        name: name.as_ptr(),
        sched_policy: policy as c_int,
        sched_init: Some(pick::new_key),
        pick_next_ctx: Some(pick),
        poll_policy: Some(poll::poll_policy),
        h_sched_ctx: SCHEDULERS.insert(scheduler).ok_or(Code::ENOMEM)?,
    })
}

pub(crate) fn release(sched: &Sched) {
    SCHEDULERS.remove(sched.h_sched_ctx);
}

pub(crate) fn add_region(sched: &Sched, params: &Params) -> Result {
    let scheduler = SCHEDULERS.get(sched.h_sched_ctx).ok_or(Code::EINVAL)?;
    let &Params { kind, mode, begin, end, .. } = params;
    if begin > end || kind >= scheduler.kinds || mode > ASYNC {
        return Err(Code::EINVAL);
    }
    let is_by_device = scheduler.policy == Policy::Device;
    let node_or_device = match scheduler.policy {
        Policy::Device => params.dev_id,
        Policy::RoundRobin if (0..scheduler.nodes.into()).contains(&params.numa_id) => {
            params.numa_id as u32
        }
        _ => return Err(Code::EINVAL),
    };
    let mut regions = scheduler.regions.lock();
    let regions = Arc::make_mut(&mut regions);
    let is_new_device = regions.iter().all(|region| region.node_or_device != node_or_device);
    let devices = regions.chunk_by(|one, other| one.node_or_device == other.node_or_device).count();
    if is_by_device && is_new_device && devices == MAX_DEVICES {
        return Err(Code::EINVAL);
    }
    let region = Region { node_or_device, mode, kind, begin, end, next: begin };
    match regions.binary_search_by_key(&(node_or_device, mode, kind), |old| {
        (old.node_or_device, old.mode, old.kind)
    }) {
        // As in UADK, a device keeps its first range and a node takes its last.
        Ok(_) if is_by_device => {}
        Ok(index) => regions[index] = region,
        Err(index) => regions.insert(index, region),
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_sched_rr_alloc(
    policy: u8,
    kinds: u8,
    nodes: u16,
    poll: Option<poll::UserPoll>,
) -> *mut Sched {
    guard(ptr::null_mut(), || {
        Policy::from_number(policy.into())
            .and_then(|policy| {
                create(policy, kinds, nodes, poll.map_or(PollMethod::None, PollMethod::User))
            })
            .map_or(ptr::null_mut(), |sched| {
                let sched = Box::into_raw(Box::new(sched));
                ALLOCATED.lock().insert(sched.addr());
                sched
            })
    })
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_sched_rr_instance(
    sched: Option<&Sched>,
    params: Option<&Params>,
) -> c_int {
    status(|| add_region(sched.ok_or(Code::EINVAL)?, params.ok_or(Code::EINVAL)?))
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_sched_rr_release(sched: *mut Sched) {
    guard((), || {
        if ALLOCATED.lock().remove(&sched.addr()) {
            // SAFETY: it came from a box, and has not been released.
            release(&*unsafe { Box::from_raw(sched) });
        }
    });
}
