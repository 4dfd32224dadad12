//! A destination's memory, which is split into chunks and joined again afterwards.

use std::{collections::VecDeque, ops::Range};

use wd_core::{Buffer, Error, ErrorKind, Result};

use crate::Region;

/// The part of one destination region that one chunk fills.
pub(super) struct Part {
    segment: usize,
    /// Where in that region it begins.
    offset: usize,
    pub(super) region: Region,
}

impl Part {
    fn split_off(&mut self, at: usize) -> Self {
        Self { segment: self.segment, offset: self.offset + at, region: self.region.split_off(at) }
    }
}

pub(super) enum ReceiveMemory {
    /// For a stream: our own buffers that are free to be reused.
    Stream(Vec<Region>),
    Regions {
        untouched: VecDeque<Part>,
        returned: Vec<Part>,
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
        let part = |(segment, region)| Part { segment, offset: 0, region };
        let untouched = regions.into_iter().enumerate().map(part).collect();
        Self::Regions { untouched, returned: Vec::new() }
    }

    /// Leaves only `places` of the one region to be filled. After an error nothing has changed.
    pub(super) fn restrict_to(&mut self, places: &[Range<usize>]) -> Result<()> {
        let Self::Regions { untouched, returned } = self else { return Ok(()) };
        let refuse = |message| Err(Error::with_message(ErrorKind::InvalidSetting, message));
        let len = untouched[0].region.len();
        if let Some(place) = places.iter().find(|place| place.start > place.end || place.end > len)
        {
            return refuse(format!("{place:?} lies outside the destination's {len} bytes"));
        }
        let mut order =
            Vec::from_iter((0..places.len()).filter(|&index| !places[index].is_empty()));
        order.sort_by_key(|&index| places[index].start);
        if let Some(pair) =
            order.windows(2).find(|pair| places[pair[0]].end > places[pair[1]].start)
        {
            return refuse(format!(
                "the places {:?} and {:?} overlap",
                places[pair[0]], places[pair[1]]
            ));
        }
        let mut rest = untouched.pop_front().expect("it has one region");
        let mut wanted = Vec::from_iter(places.iter().map(|_| None));
        for index in order.into_iter().rev() {
            // An empty gap would not join, once the places on both sides of it have.
            returned.extend(
                Some(rest.split_off(places[index].end)).filter(|gap| !gap.region.is_empty()),
            );
            wanted[index] = Some(rest.split_off(places[index].start));
        }
        returned.push(rest);
        untouched.extend(wanted.into_iter().flatten());
        Ok(())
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
                    offset: 0,
                    region: fitting
                        .map_or_else(|| zeroed(len).map(|buffer| buffer.into_vec().into()), Ok)?,
                });
            }
            Self::Regions { untouched, .. } => {
                while len > 0 {
                    let mut part = untouched.pop_front().expect("the room was checked");
                    if part.region.len() > len {
                        untouched.push_front(part.split_off(len));
                    }
                    len -= part.region.len();
                    parts.push(part);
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
        returned.extend(untouched);
        returned.sort_by_key(|part| (part.segment, part.offset, part.region.len()));
        let mut whole = Vec::new();
        returned.into_iter().for_each(|part| append(&mut whole, part));
        let regions = whole.chunk_by_mut(|a, b| a.segment == b.segment).map(|parts| match parts {
            [part] => std::mem::replace(&mut part.region, Vec::new().into()),
            // A failed device has kept a part, and the region moves to new memory.
            _ => Vec::from_iter(parts.iter().map(|part| &*part.region)).concat().into(),
        });
        regions.collect()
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
