//! Numbering the contexts that the library makes for a program.

use wd_sched::{
    Mode,
    environment::{self, Quota},
};

use super::{
    abi::{ASYNC, SYNC, Sched},
    init::{OwnedSched, log_error},
};
use crate::{
    TOPOLOGY,
    boundary::{Code, Result},
    sched::{self, Params, Policy, PollMethod},
};

/// Compression and decompression.
pub(super) const KINDS: u8 = 2;
const MAX_COUNT: u32 = 1024;

/// Contexts with the same node, mode and kind.
pub(super) struct Group {
    pub(super) node: u32,
    pub(super) mode: u8,
    pub(super) kind: u8,
    pub(super) count: u32,
}

/// Groups in the order of their contexts' indexes.
pub(super) struct Layout(Vec<Group>);

impl Layout {
    pub(super) fn new(mut groups: Vec<Group>) -> Result<Self> {
        groups.retain(|group| group.count > 0);
        if groups.is_empty() || groups.iter().any(|group| group.count > MAX_COUNT) {
            let why = format_args!(
                "there must be a context, and at most {MAX_COUNT} of a kind on a node"
            );
            return Err(log_error(Code::EINVAL, why));
        }
        Ok(Self(groups))
    }

    pub(super) fn count(&self, node: u32, mode: u8, kind: u8) -> u32 {
        let is_match = |group: &&Group| (group.node, group.mode, group.kind) == (node, mode, kind);
        self.0.iter().find(is_match).map_or(0, |group| group.count)
    }

    /// Gives the scheduler a region for each group, and returns the mode of each context.
    pub(super) fn register_regions(&self, sched: &Sched) -> Result<Vec<u8>> {
        let mut modes = Vec::new();
        for &Group { node, mode, kind, count } in &self.0 {
            let begin = modes.len() as u32;
            let end = begin + count - 1;
            let params = Params { numa_id: node as i32, kind, mode, begin, end, dev_id: node };
            sched::add_region(sched, &params).map_err(|code| {
                log_error(code, format_args!("the scheduler takes no contexts on node {node}"))
            })?;
            modes.resize(end as usize + 1, mode);
        }
        Ok(modes)
    }
}

/// The nodes that are online or have a device, in order.
pub(super) fn known_nodes() -> Vec<u32> {
    let mut nodes = crate::core::nodes_with_devices();
    nodes.extend(TOPOLOGY.nodes().iter().map(|node| node.id));
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}

pub(super) fn scheduler(policy: Policy, poll_method: PollMethod) -> Result<OwnedSched> {
    let nodes = known_nodes().last().map_or(1, |last| last + 1);
    sched::create(policy, KINDS, nodes as u16, poll_method).map(OwnedSched)
}

pub(super) fn groups_in_env() -> Result<Vec<Group>> {
    let entries = environment::contexts(&wd_core::comp::NAMES)?.into_iter();
    let groups = entries.map(|Quota { node, mode, operation, count, .. }| Group {
        node,
        mode: if mode == Mode::Sync { SYNC } else { ASYNC },
        kind: (operation == "decompress").into(),
        count: count as u32,
    });
    Ok(groups.collect())
}
