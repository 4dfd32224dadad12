//! Who may read a source, which `wd send` tells `wd recv` so that the copy is no more readable.

use nix::sys::stat::FileStat;

use crate::files::for_another_group;

const MARK: &[u8] = b"file";

#[derive(Clone, Copy)]
pub struct Readers {
    mode: u32,
    group: u32,
}

impl Readers {
    /// A pipe has no readers to keep to, so the receiver's umask decides.
    pub fn of(file: Option<&FileStat>) -> Self {
        file.map_or(Self { mode: 0o777, group: 0 }, |it| Self {
            mode: it.st_mode,
            group: it.st_gid,
        })
    }

    pub fn to_purpose(self) -> Vec<u8> {
        [MARK, &self.mode.to_le_bytes(), &self.group.to_le_bytes()].concat()
    }

    /// `None` if the connection is not for a file. A program's plain transfer says nothing of its
    /// source, which is then taken to be private.
    pub fn from_purpose(purpose: &[u8]) -> Option<Self> {
        if purpose.is_empty() {
            return Some(Self { mode: 0, group: 0 });
        }
        let (&[mode, group], []) = purpose.strip_prefix(MARK)?.as_chunks() else { return None };
        Some(Self { mode: u32::from_le_bytes(mode), group: u32::from_le_bytes(group) })
    }

    /// `mode`, less the rights that others lack to the source. `group` is that of the copy.
    pub fn limit(self, mode: u32, group: u32) -> u32 {
        let allowed = if group == self.group { self.mode } else { for_another_group(self.mode) };
        // Only reading is limited, and what is of no use without it.
        let classes = [0o070, 0o007].into_iter().filter(|class| allowed & class & 0o044 == 0);
        classes.fold(mode, |mode, class| mode & !class)
    }
}
