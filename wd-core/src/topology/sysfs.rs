//! The topology as `/sys/devices/system` tells it. It reads two files, and two more for each node.

use std::{fs, io, path::Path};

use super::{MAX_NODES, Node, Topology, affinity::AllowedCpus, assumed_distances};
use crate::{Error, ErrorKind, Result};

/// Far above any kernel's limit. It bounds what a malformed range can make us allocate.
const MAX_CPUS: u32 = 1 << 16;

pub(super) fn read(root: &Path) -> Result<Topology> {
    let folder = root.join("devices/system/node");
    let ids = match list(&folder.join("online"), MAX_NODES)? {
        Some(ids) => ids,
        None => node_folders(&folder),
    };
    if ids.is_empty() {
        let online = list(&root.join("devices/system/cpu/online"), MAX_CPUS)?;
        return Ok(Topology::single_node(online.unwrap_or_else(|| AllowedCpus::now().cpus())));
    }

    let with_memory = list(&folder.join("has_memory"), MAX_NODES)?;
    let (mut nodes, mut distances) = (Vec::new(), Vec::new());
    for (position, &id) in ids.iter().enumerate() {
        let folder = folder.join(format!("node{id}"));
        let cpus = list(&folder.join("cpulist"), MAX_CPUS)?.unwrap_or_default();
        let has_memory = with_memory.as_ref().is_none_or(|ids| ids.contains(&id));
        nodes.push(Node { id, cpus, has_memory });
        let row = attribute(&folder.join("distance"), |text| parse_row(text, ids.len()))?;
        distances.push(row.unwrap_or_else(|| assumed_distances(position, ids.len())));
    }
    Ok(Topology::new(nodes, distances))
}

/// Some sandboxes show the nodes' folders without the list of online nodes.
fn node_folders(folder: &Path) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut ids: Vec<u32> = entries
        .filter_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok())
        .filter(|&id| id < MAX_NODES)
        .collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}

fn list(path: &Path, limit: u32) -> Result<Option<Vec<u32>>> {
    attribute(path, |text| parse_list(text, limit))
}

/// `None` if there is no such file. `parse` fails with what it expected.
fn attribute<T>(path: &Path, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>> {
    let bytes = match fs::read(path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => {
            return Err(Error::from_io(ErrorKind::Io, format!("cannot read {path:?}"), error));
        }
    };
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\0'));
    parse(text).map(Some).map_err(|expected| {
        let start: String = text.chars().take(80).collect();
        Error::with_message(ErrorKind::Corrupt, format!("{path:?} holds {start:?}, not {expected}"))
    })
}

/// Reads the kernel's list format, such as `0-3,8`.
fn parse_list(text: &str, limit: u32) -> Result<Vec<u32>, String> {
    let number = |text: &str| text.trim().parse().ok().filter(|&number: &u32| number < limit);
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some((number(first)?, number(last)?)).filter(|(first, last)| first <= last)
    };
    let ranges: Option<Vec<_>> = text.split_terminator(',').map(range).collect();
    let mut ranges = ranges.ok_or_else(|| format!("a list like 0-3,8 of numbers below {limit}"))?;
    ranges.sort_unstable();
    let mut numbers = Vec::new();
    for (first, last) in ranges {
        let unseen = numbers.last().map_or(0, |seen| seen + 1);
        numbers.extend(first.max(unseen)..=last);
    }
    Ok(numbers)
}

fn parse_row(text: &str, nodes: usize) -> Result<Vec<u32>, String> {
    let row: Option<Vec<u32>> = text.split_whitespace().map(|word| word.parse().ok()).collect();
    row.filter(|row| row.len() == nodes)
        .ok_or_else(|| format!("a distance to each of {nodes} online nodes"))
}
