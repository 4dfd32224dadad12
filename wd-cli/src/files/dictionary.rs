//! The file of `--dict`.

use std::{fs::File, io::Read, path::Path};

use nix::sys::stat::{FileStat, fstat};
use wd_comp::Dictionary;

use super::has_type;
use crate::problem::{OrCannot, Problem, Result};

/// The most that `zstd --patch-from` takes.
const MAX_FILE_LEN: u64 = 2 << 30;
/// The length of a pipe or a device shows only when it has been read.
const MAX_STREAM_LEN: u64 = 32 << 20;

pub fn read(path: &Path) -> Result<(Dictionary, FileStat)> {
    let too_large = || {
        Problem::error(
            path,
            "is too large: --dict takes a file of up to 2 GiB, or 32 MiB from a pipe",
        )
    };
    let file = File::open(path).or_cannot("open", path)?;
    let stat = fstat(&file).or_cannot("inspect", path)?;
    let most = if has_type(&stat, libc::S_IFREG) { MAX_FILE_LEN } else { MAX_STREAM_LEN };
    if stat.st_size as u64 > most {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    file.take(most + 1).read_to_end(&mut bytes).or_cannot("read", path)?;
    if bytes.len() as u64 > most {
        return Err(too_large());
    }
    // The library's copy would abort the process if it did not fit.
    if wd_core::spare_memory().is_some_and(|spare| spare < bytes.len() + (1 << 20)) {
        return Err(Problem::error(path, "cannot read: out of memory"));
    }
    Ok((bytes.into(), stat))
}
