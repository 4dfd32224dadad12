//! The init calls that take their contexts from the environment or from a count.

use std::ffi::c_int;

use super::{
    abi::{ASYNC, SYNC, Sched},
    init::{self, STATE, State, log_error},
    init_layout::{self, Group, KINDS, Layout},
    library::InitConfig,
};
use crate::{
    boundary::{Code, Result, guard, status},
    sched::{Policy, PollMethod},
};

fn check_nodes(mut nodes: impl Iterator<Item = u32>) -> Result {
    let known = init_layout::known_nodes();
    match nodes.find(|node| !known.contains(node)) {
        Some(node) => Err(log_error(Code::EINVAL, format_args!("there is no node {node}"))),
        None => Ok(()),
    }
}

fn mode_and_kind(mode: u32, kind: u32) -> Result<(u8, u8)> {
    (mode <= ASYNC.into() && kind < KINDS.into())
        .then_some((mode as u8, kind as u8))
        .ok_or(Code::EINVAL)
}

/// A scheduler of the program's must come from `wd_sched_rr_alloc`, since it is given the regions.
fn init_config(
    state: &mut State,
    mut groups: Vec<Group>,
    sched: Option<&Sched>,
    poll_method: PollMethod,
) -> Result<InitConfig> {
    check_nodes(groups.iter().map(|group| group.node))?;
    // Programs that call `wd_comp_poll_ctx` count on UADK's order.
    groups.sort_by_key(|group| (group.node, group.mode, group.kind));
    let sched = match sched {
        Some(sched) => *sched,
        None => {
            state.owned_sched.insert(init_layout::scheduler(Policy::RoundRobin, poll_method)?).0
        }
    };
    let modes = state.layout.insert(Layout::new(groups)?).register_regions(&sched)?;
    Ok(InitConfig { modes, sched, depth: None, task_type: None })
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_comp_env_init(sched: Option<&Sched>) -> c_int {
    status(|| {
        init::start(|state| {
            let (mut groups, threads) = (
                init_layout::groups_in_env()?,
                wd_sched::environment::pollers(&wd_core::comp::NAMES)?,
            );
            if groups.is_empty() {
                for mode in [SYNC, ASYNC] {
                    groups.extend((0..KINDS).map(|kind| Group { node: 0, mode, kind, count: 1 }));
                }
            }
            check_nodes(threads.iter().map(|&(node, _)| node))?;
            // As in UADK, `wd_comp_poll` is refused while the library polls.
            let poll_method =
                if threads.is_empty() { PollMethod::Library } else { PollMethod::None };
            Ok((init_config(state, groups, sched, poll_method)?, threads))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_comp_ctx_num_init(node: u32, kind: u32, count: u32, mode: u8) -> c_int {
    status(|| {
        let (mode, kind) = mode_and_kind(mode.into(), kind)?;
        let groups = vec![Group { node, mode, kind, count }];
        init::start(|state| {
            Ok((init_config(state, groups, None, PollMethod::Library)?, Vec::new()))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_comp_env_uninit() {
    guard((), init::stop);
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_comp_ctx_num_uninit() {
    guard((), init::stop);
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_comp_get_env_param(
    node: u32,
    kind: u32,
    mode: u32,
    count: *mut u32,
    is_polling: *mut u8,
) -> c_int {
    status(|| {
        let ((mode, kind), state) = (mode_and_kind(mode, kind)?, STATE.lock());
        let Some(State { layout: Some(layout), pollers, .. }) = &*state else {
            return Err(Code::EINVAL);
        };
        if count.is_null() || is_polling.is_null() {
            return Err(Code::EINVAL);
        }
        check_nodes([node].into_iter())?;
        // SAFETY: neither is null.
        unsafe {
            count.write(layout.count(node, mode, kind));
            is_polling.write(pollers.is_some().into());
        }
        Ok(())
    })
}
