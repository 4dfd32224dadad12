//! A destination's memory, which is split into chunks and joined again afterwards.

use std::collections::VecDeque;

use wd_core::{Buffer, Result};

use crate::Region;

/// The part of one destination region that one chunk fills.
pub(super) struct Part {
    segment: usize,
    /// Its position among all parts, by which they are joined again.
    serial: u64,
    pub(super) region: Region,
}

pub(super) enum ReceiveMemory {
    /// For a stream: our own buffers that are free to be reused.
    Stream(Vec<Region>),
    Regions {
        untouched: VecDeque<Part>,
        returned: Vec<Part>,
        next_serial: u64,
    },
}

pub(super) fn zeroed(len: usize) -> Result<Buffer> {
    let mut buffer = Buffer::try_with_capacity(len)?;
    buffer.set_len(len);
    Ok(buffer)
}

impl ReceiveMemory {
    pub(super) fn new(regions: Option<Vec<Region>>) -> Self {
        let Some(regions) = regions else { return Self::Stream(Vec::new()) };
        let part = |(segment, region)| Part { segment, serial: u64::MAX, region };
        let untouched = regions.into_iter().enumerate().map(part).collect();
        Self::Regions { untouched, returned: Vec::new(), next_serial: 0 }
    }

    /// The capacity that is left, or `None` for a stream, which has no limit.
    pub(super) fn room(&self) -> Option<u64> {
        let Self::Regions { untouched, .. } = self else { return None };
        Some(untouched.iter().map(|part| part.region.len() as u64).sum())
    }

    /// The next `len` bytes, for which there must be room.
    pub(super) fn take(&mut self, mut len: usize) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        match self {
            Self::Stream(spare) => {
                let fitting = spare.pop().filter(|buffer| buffer.len() == len);
                parts.push(Part {
                    segment: 0,
                    serial: 0,
                    region: fitting
                        .map_or_else(|| zeroed(len).map(|buffer| buffer.into_vec().into()), Ok)?,
                });
            }
            Self::Regions { untouched, next_serial, .. } => {
                while len > 0 {
                    let mut part = untouched.pop_front().expect("the room was checked");
                    if part.region.len() > len {
                        untouched.push_front(Part { region: part.region.split_off(len), ..part });
                    }
                    len -= part.region.len();
                    *next_serial += 1;
                    parts.push(Part { serial: *next_serial, ..part });
                }
            }
        }
        Ok(parts)
    }

    pub(super) fn put_back(&mut self, parts: Vec<Part>) {
        match self {
            Self::Stream(spare) => spare.extend(parts.into_iter().map(|part| part.region)),
            Self::Regions { returned, .. } => {
                parts.into_iter().for_each(|part| append(returned, part))
            }
        }
    }

    /// The regions as they were given. All parts must have been put back.
    pub(super) fn into_regions(self) -> Vec<Region> {
        let Self::Regions { untouched, mut returned, .. } = self else { return Vec::new() };
        returned.sort_by_key(|part| part.serial);
        let mut whole = Vec::new();
        returned.into_iter().chain(untouched).for_each(|part| append(&mut whole, part));
        whole.into_iter().map(|part| part.region).collect()
    }
}

/// Joins `part` to the last one if they are adjacent, so that the list has as many regions as the
/// user gave.
fn append(parts: &mut Vec<Part>, part: Part) {
    let rest = match parts.last_mut() {
        Some(last) if last.segment == part.segment => last.region.join(part.region).err(),
        _ => Some(part.region),
    };
    parts.extend(rest.map(|region| Part { region, ..part }));
}
