//! Sync calls on lists of buffers.

use std::{
    borrow::Cow,
    io::{IoSlice, IoSliceMut},
};

use crate::{Codec, Result, block::zeroed};

impl Codec {
    /// Compresses the buffers of `src` as one input, fills those of `dst` in turn, and returns the
    /// bytes written. A list of more than one buffer costs a copy.
    pub fn compress_vectored(
        &self,
        src: &[IoSlice<'_>],
        dst: &mut [IoSliceMut<'_>],
    ) -> Result<usize> {
        let src = gather(src);
        scatter(dst, self.bound(src.len()), |room| self.compress_into(&src, room))
    }

    /// The reverse of [`compress_vectored`](Self::compress_vectored).
    pub fn decompress_vectored(
        &self,
        src: &[IoSlice<'_>],
        dst: &mut [IoSliceMut<'_>],
    ) -> Result<usize> {
        scatter(dst, usize::MAX, |room| self.decompress_into(&gather(src), room))
    }
}

fn gather<'a>(list: &'a [IoSlice<'_>]) -> Cow<'a, [u8]> {
    match list {
        [only] => Cow::Borrowed(only),
        _ => Cow::Owned(list.iter().map(|part| &**part).collect::<Vec<_>>().concat()),
    }
}

/// Lets `fill` write up to `most` bytes as if `list` were one buffer.
fn scatter(
    list: &mut [IoSliceMut<'_>],
    most: usize,
    fill: impl FnOnce(&mut [u8]) -> Result<usize>,
) -> Result<usize> {
    if let [only] = list {
        return fill(only);
    }
    let mut room = zeroed(list.iter().map(|part| part.len()).sum::<usize>().min(most))?;
    let written = fill(&mut room)?;
    let mut rest = &room[..written];
    for part in list {
        let (now, later) = rest.split_at(rest.len().min(part.len()));
        part[..now.len()].copy_from_slice(now);
        rest = later;
    }
    Ok(written)
}
