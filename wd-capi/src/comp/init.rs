//! The init calls that take their contexts from the program, and what every uninit call does.

use std::{
    ffi::{CStr, c_char, c_int, c_ulong, c_void},
    mem, ptr, slice,
};

use wd_core::ForkCheck;
use wd_core::wait::lock::Mutex;

use super::{
    abi::{ASYNC, SYNC, Sched},
    init_layout::{self, Group, KINDS, Layout},
    init_pollers::Pollers,
    library::{self, InitConfig},
};
use crate::{
    boundary::{Code, Result, guard, start_logging, status},
    sched::{self, Policy, PollMethod},
};

const TASK_INSTR: c_int = 2;

pub(super) static STATE: Mutex<Option<State>> = Mutex::new(None);

/// What an init call keeps beside the library.
#[derive(Default)]
pub(super) struct State {
    pub(super) owned_sched: Option<OwnedSched>,
    /// Only the calls that `wd_comp_get_env_param` reports on set this.
    pub(super) layout: Option<Layout>,
    pub(super) pollers: Option<Pollers>,
    fork: ForkCheck,
}

/// A scheduler that the library made, and so releases.
pub(super) struct OwnedSched(pub(super) Sched);

impl Drop for OwnedSched {
    fn drop(&mut self) {
        sched::release(&self.0);
    }
}

#[repr(C)]
struct Context {
    handle: usize,
    op_type: u8,
    mode: u8,
}

#[repr(C)]
struct Capabilities {
    ctx_msg_num: u32,
}

#[repr(C)]
struct ContextConfig<'a> {
    count: u32,
    contexts: *const Context,
    private: *mut c_void,
    cap: Option<&'a Capabilities>,
}

/// libnuma's `struct bitmask`.
#[repr(C)]
struct NodeMask {
    bits: c_ulong,
    words: *const c_ulong,
}

#[repr(C)]
pub(crate) struct ContextParams<'a> {
    kinds: u32,
    /// For each kind, by mode.
    counts: *const [u32; 2],
    nodes: Option<&'a NodeMask>,
    cap: Option<&'a Capabilities>,
}

impl NodeMask {
    fn has(&self, node: u32) -> bool {
        c_ulong::from(node) < self.bits
            && !self.words.is_null()
            // SAFETY: the mask has that many bits.
            && unsafe { *self.words.add((node / c_ulong::BITS) as usize) } >> (node % c_ulong::BITS) & 1 == 1
    }
}

pub(super) fn log_error(code: Code, why: impl std::fmt::Display) -> Code {
    log::error!("{why}");
    code
}

/// Installs the configuration that `prepare` returns, and starts its polling threads, given as
/// (node, count).
pub(super) fn start(
    prepare: impl FnOnce(&mut State) -> Result<(InitConfig, Vec<(u32, usize)>)>,
) -> Result {
    start_logging();
    let mut current = STATE.lock();
    if current.as_ref().is_some_and(|state| !state.fork.is_forked_child()) {
        return Err(Code::EEXIST);
    }
    let mut state = State::default();
    let (init_config, threads) = prepare(&mut state)?;
    let Sched { name, sched_init, pick_next_ctx, poll_policy, .. } = init_config.sched;
    if name.is_null() || sched_init.is_none() || pick_next_ctx.is_none() || poll_policy.is_none() {
        return Err(log_error(
            Code::EINVAL,
            "the scheduler lacks its name or one of its functions",
        ));
    }
    library::install(init_config)?;
    if !threads.is_empty() {
        state.pollers = Some(Pollers::start(&threads).inspect_err(|_| library::uninstall())?);
    }
    // Any previous state was inherited over a fork. Leak it, because dropping it would join threads
    // that do not exist here.
    mem::forget(current.replace(state));
    Ok(())
}

/// Undoes any of the init calls, and does nothing without one.
pub(crate) fn stop() {
    // The lock is not held while the pollers end, since their callbacks may need it.
    let Some(mut state) = STATE.lock().take() else { return };
    if state.fork.is_forked_child() {
        mem::forget(state.pollers.take());
    }
    drop(state.pollers.take());
    library::uninstall();
}

fn depth(cap: Option<&Capabilities>) -> Option<usize> {
    cap.map(|cap| cap.ctx_msg_num as usize)
}

fn modes(config: &ContextConfig) -> Result<Vec<u8>> {
    if config.count == 0 || config.contexts.is_null() {
        return Err(log_error(Code::EINVAL, "wd_comp_init was given no contexts"));
    }
    // SAFETY: the program says that there are so many.
    let contexts = unsafe { slice::from_raw_parts(config.contexts, config.count as usize) };
    let mode = |(index, context): (usize, &Context)| {
        let problem = if !crate::core::is_context(context.handle) {
            "is not from wd_request_ctx, or has been released"
        } else if context.mode > ASYNC || context.op_type >= KINDS {
            "has an unknown ctx_mode or op_type"
        } else {
            return Ok(context.mode);
        };
        Err(log_error(Code::EINVAL, format_args!("context {index} {problem}")))
    };
    contexts.iter().enumerate().map(mode).collect()
}

/// Every node gets the same contexts. `WD_COMP_CTX_NUM` overrides the counts in `params`.
fn layout(task_type: c_int, params: Option<&ContextParams>) -> Result<Layout> {
    let from_env = if task_type == TASK_INSTR { Vec::new() } else { init_layout::groups_in_env()? };
    let mut counts = [[0; 2]; KINDS as usize];
    match params {
        _ if !from_env.is_empty() => {
            for group in &from_env {
                let count = &mut counts[usize::from(group.kind)][usize::from(group.mode)];
                *count = group.count.max(*count);
            }
        }
        Some(params) if params.kinds > KINDS.into() || params.counts.is_null() => {
            return Err(log_error(Code::EINVAL, "op_type_num is over 2, or ctx_set_num is null"));
        }
        Some(params) => {
            // SAFETY: the program says that there are so many.
            let given = unsafe { slice::from_raw_parts(params.counts, params.kinds as usize) };
            counts[..given.len()].copy_from_slice(given);
        }
        None => counts.fill([1, 1]),
    }
    let is_wanted = |node: &u32| match params.and_then(|params| params.nodes) {
        _ if !from_env.is_empty() => from_env.iter().any(|group| group.node == *node),
        mask => mask.is_none_or(|mask| mask.has(*node)),
    };
    // The CPU serves a node that has no device.
    let nodes = [crate::core::nodes_with_devices(), init_layout::known_nodes()]
        .into_iter()
        .map(|nodes| nodes.into_iter().filter(is_wanted).collect::<Vec<_>>())
        .find(|nodes| !nodes.is_empty())
        .ok_or_else(|| log_error(Code::ENODEV, "none of the nodes that were asked for exists"))?;
    let mut groups = Vec::new();
    for node in nodes {
        for (kind, [syncs, asyncs]) in (0..).zip(counts) {
            groups.push(Group { node, kind, mode: SYNC, count: syncs });
            groups.push(Group { node, kind, mode: ASYNC, count: asyncs });
        }
    }
    Layout::new(groups)
}

/// `wd_comp_init2_`.
pub(crate) fn init2(
    algorithm: Option<&CStr>,
    policy: u32,
    task_type: c_int,
    params: Option<&ContextParams>,
) -> Result {
    start(|state| {
        let algorithm = algorithm.ok_or(Code::EINVAL)?;
        let why = format_args!("{algorithm:?} is not offered: only deflate, zlib and gzip are");
        match algorithm.to_bytes() {
            b"deflate" | b"zlib" | b"gzip" => {}
            b"lz77_zstd" | b"lz77_only" | b"lz4" => return Err(log_error(Code::ENODEV, why)),
            _ => return Err(log_error(Code::EINVAL, why)),
        }
        if !(0..=TASK_INSTR).contains(&task_type) {
            return Err(Code::EINVAL);
        }
        let (sched, modes) = match Policy::from_number(policy)? {
            // A context is either sync or async, so even `Policy::None` needs two contexts.
            Policy::None | Policy::Single => (
                OwnedSched(sched::create(Policy::Single, KINDS, 1, PollMethod::Library)?),
                vec![SYNC, ASYNC],
            ),
            policy => {
                let layout = layout(task_type, params)?;
                let sched = init_layout::scheduler(policy, PollMethod::Library)?;
                let modes = layout.register_regions(&sched.0)?;
                (sched, modes)
            }
        };
        let (sched, depth) =
            (state.owned_sched.insert(sched).0, depth(params.and_then(|params| params.cap)));
        Ok((InitConfig { modes, sched, depth, task_type: Some(task_type) }, Vec::new()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_comp_init(
    config: Option<&ContextConfig>,
    sched: Option<&Sched>,
) -> c_int {
    status(|| {
        start(|_| {
            let (config, &sched) = config.zip(sched).ok_or(Code::EINVAL)?;
            let init_config = InitConfig {
                modes: modes(config)?,
                sched,
                depth: depth(config.cap),
                task_type: None,
            };
            Ok((init_config, Vec::new()))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_comp_init2_(
    algorithm: *const c_char,
    policy: u32,
    task_type: c_int,
    params: Option<&ContextParams>,
) -> c_int {
    // SAFETY: it is a C string.
    let algorithm = (!algorithm.is_null()).then(|| unsafe { CStr::from_ptr(algorithm) });
    status(|| init2(algorithm, policy, task_type, params))
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_comp_uninit() {
    guard((), stop);
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_comp_uninit2() {
    guard((), stop);
}

/// Only UADK's own drivers call this.
#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_comp_get_msg(_index: u32, _tag: u32) -> *mut c_void {
    guard((), || log::error!("wd_comp_get_msg is not offered: UADK's drivers cannot be loaded"));
    ptr::null_mut()
}
