//! NUMA nodes, their CPUs and the distances between them.

mod affinity;
#[cfg(feature = "hwloc")]
mod hwloc;
mod sysfs;

use std::path::Path;

use crate::{Error, ErrorKind, Result};

/// Linux numbers its nodes below this.
pub(crate) const MAX_NODES: u32 = 1024;

// Distances are on ACPI's scale.
const LOCAL: u32 = 10;
const REMOTE: u32 = 20;
const UNREACHABLE: u32 = 255;

/// One NUMA node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    /// The kernel's number for it. Numbers may have gaps.
    pub id: u32,
    /// Its online CPUs, in order, whether or not this process may use them. There may be none.
    pub cpus: Vec<u32>,
    /// Whether it has memory of its own.
    pub has_memory: bool,
}

/// The machine's NUMA layout at the time of loading. It has at least one node.
///
/// ```
/// let topology = wd_core::Topology::load();
/// let here = topology.current_node();
/// let nearest_memory = topology
///     .nodes()
///     .iter()
///     .filter(|node| node.has_memory)
///     .min_by_key(|node| topology.distance(here, node.id));
/// assert!(nearest_memory.is_some());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topology {
    nodes: Vec<Node>,
    /// A row for each node. Rows and columns go by position in `nodes`, not by number.
    distances: Vec<Vec<u32>>,
    node_by_cpu: Vec<Option<u32>>,
    /// The answer for a CPU that we do not know.
    default_node: u32,
    allowed: affinity::AllowedCpus,
}

impl Topology {
    /// Reads `/sys`, or the tree that `WD_SYSFS_ROOT` names.
    ///
    /// Placement only affects speed, so a malformed tree is logged and taken as a single node.
    pub fn load() -> Self {
        Self::from_sysfs(crate::sysfs_root()).unwrap_or_else(|error| {
            log::warn!("assuming one NUMA node: {error}");
            Self::single_node(affinity::AllowedCpus::now().cpus())
        })
    }

    /// Reads the tree under `root`. Without NUMA information, node 0 has every CPU.
    ///
    /// A file that is malformed or unreadable is an error that names it.
    pub fn from_sysfs(root: impl AsRef<Path>) -> Result<Self> {
        sysfs::read(root.as_ref())
    }

    /// Asks the hwloc library.
    #[cfg(feature = "hwloc")]
    pub fn from_hwloc() -> Result<Self> {
        hwloc::read()
    }

    fn single_node(cpus: Vec<u32>) -> Self {
        Self::new(vec![Node { id: 0, cpus, has_memory: true }], vec![vec![LOCAL]])
    }

    /// `nodes` is in order and not empty, and `distances` is square.
    fn new(nodes: Vec<Node>, distances: Vec<Vec<u32>>) -> Self {
        let last_cpu = nodes.iter().flat_map(|node| &node.cpus).max();
        let mut node_by_cpu = vec![None; last_cpu.map_or(0, |&cpu| cpu as usize + 1)];
        for node in &nodes {
            for &cpu in &node.cpus {
                // Emulated nodes (`numa=fake`) share CPUs.
                node_by_cpu[cpu as usize].get_or_insert(node.id);
            }
        }
        let default_node = nodes.iter().find(|node| !node.cpus.is_empty()).unwrap_or(&nodes[0]).id;
        Self { nodes, distances, node_by_cpu, default_node, allowed: affinity::AllowedCpus::now() }
    }

    /// The online nodes, in order of their numbers.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The relative cost of reaching `to` from `from`: 10 within a node, 255 if one is unknown.
    pub fn distance(&self, from: u32, to: u32) -> u32 {
        match (self.position(from), self.position(to)) {
            (Some(row), Some(column)) => self.distances[row][column],
            _ if from == to => LOCAL,
            _ => UNREACHABLE,
        }
    }

    /// The node of an online CPU.
    #[inline]
    pub fn node_of_cpu(&self, cpu: u32) -> Option<u32> {
        *self.node_by_cpu.get(cpu as usize)?
    }

    /// The node that the caller runs on, which may change at once unless the thread is pinned.
    ///
    /// A CPU that came online after loading counts as part of the first node with CPUs.
    #[inline]
    pub fn current_node(&self) -> u32 {
        self.node_of_cpu(affinity::current_cpu()).unwrap_or(self.default_node)
    }

    /// Confines the calling thread to the CPUs of `node`.
    ///
    /// It stays within the cpuset, and within the CPUs that the main thread or the loading thread
    /// could use at the time of loading, so `taskset` is obeyed. On failure nothing changes.
    pub fn pin_thread_to(&self, node: u32) -> Result<()> {
        let action = || format!("cannot pin a thread to NUMA node {node}");
        let refused =
            |why| Error::with_message(ErrorKind::InvalidSetting, format!("{}: {why}", action()));
        let position = self.position(node).ok_or_else(|| refused("there is no such node"))?;
        let cpus = &self.nodes[position].cpus;
        if cpus.is_empty() {
            return Err(refused("it has no CPUs"));
        }
        self.allowed.pin_thread(cpus).map_err(|errno| match errno {
            nix::Error::EINVAL => refused("this process may use none of its CPUs"),
            errno => Error::from_io(ErrorKind::Io, action(), errno.into()),
        })
    }

    fn position(&self, id: u32) -> Option<usize> {
        self.nodes.binary_search_by_key(&id, |node| node.id).ok()
    }
}

/// What the kernel assumes when the firmware gives no distances.
fn assumed_distances(position: usize, nodes: usize) -> Vec<u32> {
    (0..nodes).map(|other| if other == position { LOCAL } else { REMOTE }).collect()
}
