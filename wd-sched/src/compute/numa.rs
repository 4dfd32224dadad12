//! Which workers are nearest to a piece of memory.
#![allow(unsafe_code)]

use std::{
    ptr,
    sync::{Arc, OnceLock},
    thread,
};

use wd_core::Topology;

use super::{Team, WorkerPool, team::TeamQueue};
use crate::engine;

/// An engine's ways to its workers, each made on first use.
#[derive(Default)]
pub(crate) struct Teams {
    unpinned: OnceLock<TeamQueue>,
    /// By position in the topology; `None` if no thread can be pinned.
    pinned: OnceLock<Box<[OnceLock<Option<Pinned>>]>>,
}

/// Threads of their own for one node's memory, so that the ordinary workers are never pinned.
struct Pinned {
    queue: TeamQueue,
    threads: usize,
    _workers: WorkerPool,
}

impl Teams {
    pub(crate) fn lend<T>(
        &self,
        engine: &engine::Shared,
        (memory, most): (*const u8, usize),
        step: &(dyn Fn() -> bool + Sync),
        lead: impl FnOnce(&Team<'_>) -> T,
    ) -> T {
        let (queue, threads) = match self.pinned_near(engine, memory) {
            Some(pinned) => (&pinned.queue, pinned.threads),
            None => (self.unpinned.get_or_init(|| TeamQueue::new(&engine.workers)), usize::MAX),
        };
        let beside_the_caller = engine.settings.threads - 1;
        queue.lend(most.min(threads).min(beside_the_caller).max(1), step, lead)
    }

    fn pinned_near(&self, engine: &engine::Shared, memory: *const u8) -> Option<&Pinned> {
        let topology = engine.shared_topology();
        let nodes = Some(topology.nodes()).filter(|nodes| nodes.len() > 1)?;
        // An untouched page goes to whoever writes it first, and the caller wants it near itself.
        let home = node_under(memory).unwrap_or_else(|| topology.current_node());
        let position = nodes.iter().position(|node| node.id == home)?;
        let pinned = self.pinned.get_or_init(|| nodes.iter().map(|_| OnceLock::new()).collect());
        pinned[position].get_or_init(|| Pinned::near(topology, home, engine)).as_ref()
    }
}

impl Pinned {
    fn near(topology: &Arc<Topology>, home: u32, engine: &engine::Shared) -> Option<Self> {
        // Only trying tells what the cpuset allows, and the caller's own affinity must not change.
        let try_nodes = || {
            let node = nearest(topology, home, |node| topology.pin_thread_to(node).is_ok())?;
            Some((node, thread::available_parallelism().ok()?.get()))
        };
        let (node, cpus) = thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, try_nodes).ok()?.join().ok()?
        })?;
        let threads = cpus.min(engine.settings.threads);
        let workers = WorkerPool::placed(threads, Some((topology.clone(), node)));
        Some(Self { queue: TeamQueue::new(&workers), threads, _workers: workers })
    }
}

/// The node nearest to `home` that has CPUs and is usable. It asks about none after that one.
fn nearest(topology: &Topology, home: u32, mut is_usable: impl FnMut(u32) -> bool) -> Option<u32> {
    let with_cpus = topology.nodes().iter().filter(|node| !node.cpus.is_empty());
    let mut nodes: Vec<_> = with_cpus.map(|node| node.id).collect();
    nodes.sort_by_key(|&node| topology.distance(home, node));
    nodes.into_iter().find(|&node| is_usable(node))
}

/// The node of the page at `address`, unless it is untouched or the kernel will not say.
fn node_under(address: *const u8) -> Option<u32> {
    let (pages, nowhere, mut node) = ([address], ptr::null::<i32>(), -1_i32);
    // SAFETY: both arrays have one item. Without target nodes, no page is moved or accessed.
    let status = unsafe {
        libc::syscall(libc::SYS_move_pages, 0, 1_usize, pages.as_ptr(), nowhere, &raw mut node, 0)
    };
    u32::try_from(node).ok().filter(|_| status == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_usable_node_serves() {
        let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../sysfs-fixtures/kunpeng-2s-4n");
        let topology = Topology::from_sysfs(root).unwrap();
        let choices = |usable: &[u32]| {
            [0, 1, 2, 3].map(|home| nearest(&topology, home, |node| usable.contains(&node)))
        };
        assert_eq!(choices(&[0, 1, 2, 3]), [0, 1, 2, 3].map(Some));
        assert_eq!(choices(&[1, 3]), [1, 1, 3, 3].map(Some));
        assert_eq!(choices(&[2]), [Some(2); 4]);
        assert_eq!(choices(&[]), [None; 4]);
    }
}
