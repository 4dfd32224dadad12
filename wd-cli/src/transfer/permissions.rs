//! The permissions of a source. `wd send` passes them to `wd recv`, so that the copy is no more
//! readable than the source.

use std::fs::File;

use nix::{sys::stat::FileStat, unistd::Group};

use crate::files::{acl, mode_for_another_group};

const PURPOSE_PREFIX: &[u8] = b"file";
const MAX_NAME_LEN: usize = 128;

#[derive(Clone)]
pub struct SourcePermissions {
    mode: u32,
    /// Its number and its name, since a number may mean another group on another machine.
    group: Vec<u8>,
}

impl SourcePermissions {
    /// `stat` is `None` for a pipe. It has no permissions to preserve, so the receiver's umask
    /// decides.
    pub fn of(file: &File, stat: Option<&FileStat>) -> Self {
        match stat {
            None => Self { mode: 0o777, group: Vec::new() },
            Some(_) if acl::read(file).is_some() => Self { mode: 0, group: Vec::new() },
            Some(stat) => Self { mode: stat.st_mode, group: group_identity(stat.st_gid) },
        }
    }

    pub fn to_purpose(&self) -> Vec<u8> {
        [PURPOSE_PREFIX, &self.mode.to_le_bytes(), &self.group].concat()
    }

    /// `None` if the connection is not for a file. A program's plain transfer says nothing of its
    /// source, which is then taken to be private.
    pub fn from_purpose(purpose: &[u8]) -> Option<Self> {
        if purpose.is_empty() {
            return Some(Self { mode: 0, group: Vec::new() });
        }
        let (&mode, group) = purpose.strip_prefix(PURPOSE_PREFIX)?.split_first_chunk()?;
        Some(Self { mode: u32::from_le_bytes(mode), group: group.into() })
    }

    /// `mode`, without access for the classes of users that cannot read the source. `group` is the
    /// group of `copy`.
    pub fn limit(&self, copy: &File, mode: u32, group: u32) -> u32 {
        let allowed = match self.mode {
            mode if mode & 0o044 == 0o044 => mode,
            _ if !acl::remove(copy) => 0,
            mode if group_identity(group) == self.group => mode,
            mode => mode_for_another_group(mode),
        };
        // Only read access is compared. A class that may not read loses all its bits.
        let classes = [0o070, 0o007].into_iter().filter(|class| allowed & class & 0o044 == 0);
        classes.fold(mode, |mode, class| mode & !class)
    }
}

fn group_identity(group: u32) -> Vec<u8> {
    let name = Group::from_gid(group.into()).ok().flatten().map(|it| it.name).unwrap_or_default();
    group.to_le_bytes().into_iter().chain(name.bytes().take(MAX_NAME_LEN)).collect()
}
