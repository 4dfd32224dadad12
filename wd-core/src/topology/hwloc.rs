//! The topology as the hwloc library tells it.

use std::{collections::BTreeSet, fmt::Display};

use hwlocality::{
    object::{TopologyObject, attributes::ObjectAttributes, types::ObjectType},
    topology::builder::BuildFlags,
};

use super::{Node, Topology, assumed_distances};
use crate::{Error, ErrorKind, Result};

pub(super) fn read() -> Result<Topology> {
    // Like sysfs, describe the whole machine and not only our cpuset.
    let builder = hwlocality::Topology::builder().with_flags(BuildFlags::INCLUDE_DISALLOWED);
    let machine = builder.map_err(failed)?.build().map_err(failed)?;

    // hwloc gives a memory-only node the CPUs near it. A CPU belongs to the narrowest node that
    // lists it, and among equals to the first, as firmware numbers the ones with CPUs first.
    let mut objects: Vec<_> = machine.objects_with_type(ObjectType::NUMANode).collect();
    objects.sort_by_cached_key(|object| (cpus_near(object).len(), object.os_index()));
    let mut claimed = BTreeSet::new();
    let mut nodes = Vec::new();
    for object in objects {
        let id = id_of(object).ok_or_else(|| failed("a NUMA node has no number"))?;
        let cpus = cpus_near(object).into_iter().filter(|&cpu| claimed.insert(cpu)).collect();
        let has_memory = matches!(
            object.attributes(),
            Some(ObjectAttributes::NUMANode(node)) if node.local_memory().is_some()
        );
        nodes.push(Node { id, cpus, has_memory });
    }
    nodes.sort_by_key(|node| node.id);
    match &mut nodes[..] {
        [] => return Err(failed("it found no NUMA node")),
        // The only node must have memory, even if hwloc does not know how much.
        [only] => only.has_memory = true,
        _ => {}
    }
    let distances = distances(&machine, &nodes)?;
    Ok(Topology::new(nodes, distances))
}

fn distances(machine: &hwlocality::Topology, nodes: &[Node]) -> Result<Vec<Vec<u32>>> {
    let mut rows: Vec<_> =
        (0..nodes.len()).map(|position| assumed_distances(position, nodes.len())).collect();
    let position = |object: Option<&TopologyObject>| {
        let id = id_of(object?)?;
        nodes.iter().position(|node| node.id == id)
    };
    let latency = hwlocality::object::distance::DistancesKind::MEANS_LATENCY;
    let matrices =
        machine.distances_with_type(Some(latency), ObjectType::NUMANode).map_err(failed)?;
    if let Some(matrix) = matrices.first() {
        for ((from, to), distance) in matrix.object_distances() {
            if let (Some(row), Some(column)) = (position(from), position(to)) {
                rows[row][column] = distance.try_into().unwrap_or(u32::MAX);
            }
        }
    }
    Ok(rows)
}

fn id_of(object: &TopologyObject) -> Option<u32> {
    object.os_index()?.try_into().ok()
}

fn cpus_near(object: &TopologyObject) -> Vec<u32> {
    let Some(set) = object.cpuset() else { return Vec::new() };
    set.iter_set().map(|cpu| usize::from(cpu) as u32).collect()
}

fn failed(cause: impl Display) -> Error {
    Error::with_message(ErrorKind::Unavailable, format!("hwloc gave no topology: {cause}"))
}
