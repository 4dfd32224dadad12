//! A send whose bytes are supplied incrementally.

use std::{collections::VecDeque, io, mem, ops::Range, sync::Arc};

use wd_core::Result;

use crate::{Region, Transfer, source::Segment};

/// Writing waits while the receiver is more than this many chunks behind.
const MAX_BACKLOG: u64 = 4;

/// A send that takes its bytes as they come, by [`Write`](io::Write) or [`push`](Self::push).
/// Dropping it without [`finish`](Self::finish) cancels the transfer.
///
/// Bytes go in whole chunks, so `flush` sends nothing.
#[derive(Debug)]
#[must_use = "dropping a feed cancels its transfer"]
pub struct Feed {
    transfer: Transfer,
    chunk_size: usize,
    pushed: u64,
    /// Bytes that have been written, and do not yet fill a chunk.
    partial: Vec<u8>,
    /// Buffers that were given to the transfer, oldest first. Each is reused once the transfer has
    /// released it.
    submitted: VecDeque<Arc<Region>>,
}

impl Feed {
    pub(crate) fn new(transfer: Transfer, chunk_size: usize, pushed: u64) -> Self {
        Self { transfer, chunk_size, pushed, partial: Vec::new(), submitted: VecDeque::new() }
    }

    /// Appends a part of `region` without a copy, and never waits.
    ///
    /// # Errors
    /// The transfer has failed.
    ///
    /// # Panics
    /// If `range` does not lie within the region.
    pub fn push(&mut self, region: &Arc<Region>, range: Range<usize>) -> Result<()> {
        self.push_partial()?;
        self.append(Segment::new(region.clone(), range))
    }

    /// Ends the bytes. The transfer fails if they are not as many as were declared.
    pub fn finish(mut self) -> Transfer {
        // The transfer reports any failure.
        let _ = self.push_partial();
        self.transfer.peer.end_feed(self.transfer.progress.id);
        self.transfer
    }

    /// How many bytes have reached the receiver.
    pub fn bytes_done(&self) -> u64 {
        self.transfer.bytes_done()
    }

    fn append(&mut self, segment: Segment) -> Result<()> {
        self.pushed += segment.range.len() as u64;
        self.transfer.peer.extend_feed(self.transfer.progress.id, segment)?;
        self.transfer.progress.wait_for_bytes(0)
    }

    fn push_partial(&mut self) -> Result<()> {
        if self.partial.is_empty() {
            return Ok(());
        }
        let len = self.partial.len();
        let region = Arc::new(Region::from(mem::take(&mut self.partial)));
        let spare = self.submitted.pop_front_if(|oldest| Arc::get_mut(oldest).is_some());
        self.partial = spare.and_then(Arc::into_inner).map_or_else(Vec::new, Region::into_vec);
        self.partial.clear();
        self.submitted.push_back(region.clone());
        self.append(Segment::new(region, 0..len))
    }
}

impl io::Write for Feed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let caught_up = self.pushed.saturating_sub(MAX_BACKLOG * self.chunk_size as u64);
        self.transfer.progress.wait_for_bytes(caught_up)?;
        let len = bytes.len().min(self.chunk_size - self.partial.len());
        self.partial.try_reserve(len)?;
        self.partial.extend_from_slice(&bytes[..len]);
        if self.partial.len() == self.chunk_size {
            self.push_partial()?;
        }
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(self.transfer.progress.wait_for_bytes(0)?)
    }
}
