//! The check of a partial file. The receiver sends a SHA-256 of each block that it has, and the
//! sender compares them with its source as that is now. Both hash at the same time.

use std::{fs::File, ops::Range};

use sha2::{Digest, Sha256};
use wd_copy::{Finished, Peer, Region, Source, Transfer};

use super::{INVENTORY_KEY, extents::Extents, input::Input};
use crate::problem::{Problem, Result};

const BLOCK_LEN: u64 = 1 << 20;
/// An entry is a block's start and end, in eight little-endian bytes each, and its hash.
const ENTRY_LEN: usize = 48;
/// The entries go in pages, of which the last is empty.
const PAGE_LEN: usize = 32 * ENTRY_LEN;

/// Lists the first `len` bytes of `partial`, and tells `show` how far it is.
pub fn send(peer: &Peer, partial: Option<(&File, u64)>, mut show: impl FnMut(u64)) -> Result<()> {
    let mut on_its_way: Option<Transfer> = None;
    let mut post = |page: Vec<u8>| {
        let sent = peer.send(INVENTORY_KEY, Source::from(page).checksums(true));
        on_its_way.replace(sent).map_or(Ok(()), |earlier| earlier.wait().result.map(drop))
    };
    if let Some((file, len)) = partial {
        let (mut extents, mut room) = (Extents::new(0..len), vec![0; BLOCK_LEN as usize]);
        let (mut start, mut page) = (0, Vec::new());
        while start < len {
            let (end, extent) = (len.min(start + BLOCK_LEN), extents.at(file, start));
            if extent.is_hole && extent.end >= end {
                start = end.max(extent.end / BLOCK_LEN * BLOCK_LEN);
                continue;
            }
            let block = &mut room[..(end - start) as usize];
            // A block that cannot be read is sent again, like any other that is damaged.
            if extents.read_exact(file, start, block).is_ok() {
                page.extend([start, end].map(u64::to_le_bytes).as_flattened());
                page.extend(Sha256::digest(block));
            }
            if page.len() == PAGE_LEN {
                post(std::mem::take(&mut page))?;
            }
            start = end;
            show(end);
        }
        if !page.is_empty() {
            post(page)?;
        }
    }
    post(Vec::new())?;
    Ok(on_its_way.map_or(Ok(()), |last| last.wait().result.map(drop))?)
}

pub fn receive_page(peer: &Peer) -> Transfer {
    peer.receive(INVENTORY_KEY, Region::from(vec![0; PAGE_LEN]))
}

/// The ranges, in order, in which the receiver has what `input` holds. `page` is the first.
pub fn compare(
    peer: &Peer,
    mut page: Finished,
    input: &mut Input,
    mut show: impl FnMut(u64),
) -> Result<Vec<Range<u64>>> {
    let malformed = || Problem::Error("the receiver described its partial file wrongly".into());
    let (mut kept, mut checked) = (Vec::<Range<u64>>::new(), 0);
    let mut room = vec![0; BLOCK_LEN as usize];
    loop {
        let len = page.result?.bytes as usize;
        let bytes = page.regions.first().and_then(|region| region.get(..len));
        let (entries, []) = bytes.ok_or_else(malformed)?.as_chunks::<ENTRY_LEN>() else {
            return Err(malformed());
        };
        if entries.is_empty() {
            return Ok(kept);
        }
        let next = receive_page(peer);
        for entry in entries {
            let [start, end] = [0, 1].map(|field| u64::from_le_bytes(entry.as_chunks().0[field]));
            let is_block = start % BLOCK_LEN == 0 && start < end && end - start <= BLOCK_LEN;
            if !is_block || start < checked || Some(end) > input.total {
                return Err(malformed());
            }
            let block = &mut room[..(end - start) as usize];
            input.read_exact_at(start, block)?;
            if Sha256::digest(block)[..] == entry[16..] {
                match kept.last_mut() {
                    Some(last) if last.end == start => last.end = end,
                    _ => kept.push(start..end),
                }
            }
            checked = end;
            show(end);
        }
        page = next.wait();
    }
}
