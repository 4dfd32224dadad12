//! A source that the peer may pull ranges of.

use std::{mem, sync::Arc};

use wd_core::{Error, ErrorKind, Result};

use crate::{
    Source,
    region::Lent,
    source::{Segment, Segments},
    wire::{Extent, MAX_RANGES},
};

pub(super) struct Exposed {
    /// The pool and the options.
    source: Source,
    /// Each with its offset, so that finding a range takes a binary search.
    segments: Vec<(u64, Segment)>,
    len: u64,
    /// Each pull has a clone. It is the last field here and there, so it is released after their memory.
    pub(super) in_use: Arc<Lent>,
}

impl Exposed {
    pub(super) fn new(mut source: Source, in_use: Lent) -> Self {
        let (len, segments) = (source.len(), mem::take(&mut source.segments));
        let mut next = source.len();
        let place = |segment: &Segment| {
            let offset = next;
            next += segment.range.len() as u64;
            (offset, segment.clone())
        };
        Self {
            segments: segments.iter().map(place).collect(),
            source,
            len,
            in_use: Arc::new(in_use),
        }
    }

    /// The bytes of `ranges`, laid end to end.
    pub(super) fn select(&self, key: u64, ranges: &[Extent]) -> Result<Source> {
        let (mut segments, pool_len) = (Segments::default(), self.source.len());
        for &Extent { start, end } in ranges {
            let (len, end) = (self.len, end.unwrap_or(self.len));
            if start > end || end > len {
                let message =
                    format!("{start}..{end} lies outside the {len} bytes under the key {key}");
                return Err(Error::with_message(ErrorKind::InvalidSetting, message));
            }
            if let Some(pool) = self.source.pool.as_ref().filter(|_| start < pool_len) {
                segments.push(pool.read(start as usize..end.min(pool_len) as usize)?);
            }
            let first =
                self.segments.partition_point(|(offset, _)| *offset <= start).saturating_sub(1);
            for (offset, Segment { region, range }) in
                self.segments[first..].iter().take_while(|(offset, _)| *offset < end)
            {
                let within = |at: u64| {
                    range.start + at.saturating_sub(*offset).min(range.len() as u64) as usize
                };
                segments
                    .push(Segment { region: region.clone(), range: within(start)..within(end) });
            }
            // Otherwise a short request could name every segment many times over.
            if segments.iter().len() > self.segments.len() + 4 * MAX_RANGES {
                return Err(Error::new(
                    ErrorKind::Limit,
                    "the ranges overlap in too many segments",
                ));
            }
        }
        Ok(Source { pool: None, segments, ..self.source })
    }
}
