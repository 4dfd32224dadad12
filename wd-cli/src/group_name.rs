//! `group:URI`, `group:FILE` and `group:NAME`, which stand for all live members of a group.

use std::path::Path;

use wd_rpc::Group;

use crate::problem::{Problem, Result};

const PREFIX: &str = "group:";

/// The members to ask for the group that `names` stand for, or `None` if they name single servers.
pub fn seeds(names: &[impl AsRef<str>]) -> Result<Option<Vec<String>>> {
    let groups = Vec::from_iter(names.iter().filter_map(|name| strip_prefix(name.as_ref())));
    if groups.is_empty() {
        return Ok(None);
    } else if groups.len() < names.len() {
        return Err(Problem::Error("name either servers or a group, not both".into()));
    }
    let mut seeds = Vec::new();
    for name in groups {
        match name {
            _ if name.contains("://") => seeds.push(name.into()),
            _ if Path::new(name).is_file() => seeds.extend(uris(&Group::from_attach_file(name)?)),
            _ => seeds.extend(uris(&Group::attach(wd_rpc::attach_dir(), name)?)),
        }
    }
    Ok(Some(seeds))
}

fn strip_prefix(name: &str) -> Option<&str> {
    let (prefix, rest) = name.trim().split_at_checked(PREFIX.len())?;
    prefix.eq_ignore_ascii_case(PREFIX).then(|| rest.trim())
}

pub fn uris(group: &Group) -> Vec<String> {
    group.snapshot().members().map(|(_, member)| member.uri().to_string()).collect()
}
