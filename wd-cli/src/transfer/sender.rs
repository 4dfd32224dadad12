//! Sends an input to a connected receiver, as plain bytes or as records.

use std::{io::Write, ops::Range, time::Duration};

use wd_copy::{Feed, Finished, Peer, Source, Summary, Transfer};

use super::{
    PLAIN_KEY, RECORDS_KEY, Skipped, TICK,
    input::Input,
    inventory,
    records::{self, Kind},
    watch,
};
use crate::{
    files::Progress,
    problem::{Problem, Result},
};

/// Small enough to be in the cache still when the feed copies it.
const READ_SIZE: usize = 256 << 10;
const FIRST_PAUSE: Duration = Duration::from_micros(200);

pub struct Sender<'a> {
    peer: &'a Peer,
    /// No bytes, and the options for sending them.
    source: Source,
    input: Input<'a>,
    progress: &'a Progress,
    room: Vec<u8>,
}

/// What a receiver does with the offer of plain bytes.
enum Answer<T> {
    Takes(T),
    /// This is the inventory's first page.
    WantsRecords(Finished),
}

impl<'a> Sender<'a> {
    pub fn new(peer: &'a Peer, source: Source, input: Input<'a>, progress: &'a Progress) -> Self {
        Self { peer, source, input, progress, room: vec![0; READ_SIZE] }
    }

    pub fn run(mut self, chunk_size: usize) -> Result<(Summary, Skipped)> {
        let mut feed = self.peer.feed(PLAIN_KEY, self.source.clone(), self.input.total);
        let Some(total) = self.input.total else { return self.send_plain(feed) };
        let page = inventory::receive_page(self.peer);
        // A receiver shows that it takes the offer by fetching its first chunk. Nothing travels
        // until then.
        self.copy(&mut feed, total.min(chunk_size as u64), |_| ())?;
        let page = if total <= chunk_size as u64 {
            self.check_end()?;
            let mut transfer = feed.finish();
            match self.await_answer(page, || Ok(transfer.poll()))? {
                Answer::Takes(finished) => return Ok((finished.result?, Skipped::default())),
                Answer::WantsRecords(page) => page,
            }
        } else {
            let is_taken =
                || self.write(&mut feed, &[]).map(|()| (feed.bytes_done() > 0).then_some(()));
            match self.await_answer(page, is_taken)? {
                Answer::Takes(()) => return self.send_plain(feed),
                Answer::WantsRecords(page) => {
                    drop(feed);
                    page
                }
            }
        };
        let mut meter = self.progress.meter(self.input.name, Some(total));
        let kept = inventory::compare(self.peer, page, &mut self.input, |at| meter.show(at))?;
        self.send_records(total, &kept)
    }

    fn await_answer<T>(
        &self,
        mut page: Transfer,
        mut is_taken: impl FnMut() -> Result<Option<T>>,
    ) -> Result<Answer<T>> {
        let mut pause = FIRST_PAUSE;
        loop {
            let finished = page.wait_timeout(pause);
            // A receiver that has taken everything may be gone already, which fails the page.
            match (is_taken()?, finished) {
                (Some(taken), _) => return Ok(Answer::Takes(taken)),
                (None, Some(page)) => return Ok(Answer::WantsRecords(page)),
                (None, None) => pause = TICK.min(pause + pause / 4),
            }
        }
    }

    fn send_plain(mut self, mut feed: Feed) -> Result<(Summary, Skipped)> {
        let mut meter = self.progress.meter(self.input.name, self.input.total);
        let mut room = std::mem::take(&mut self.room);
        while let Some(bytes) = self.input.read(&mut room)? {
            self.write(&mut feed, bytes)?;
            meter.show(feed.bytes_done());
        }
        Ok((watch(feed.finish(), |bytes| meter.show(bytes))?, Skipped::default()))
    }

    fn send_records(mut self, total: u64, mut kept: &[Range<u64>]) -> Result<(Summary, Skipped)> {
        // With no total, the receiver cannot finish before the source has been found unchanged.
        let mut feed = self.peer.feed(RECORDS_KEY, self.source.clone(), None);
        let mut meter = self.progress.meter(self.input.name, Some(total));
        let (mut start, mut skipped) = (0, Skipped::default());
        while start < total {
            kept = &kept[kept.partition_point(|range| range.end <= start)..];
            let extent = self.input.extent_at(start);
            let (kind, end) = match kept.first() {
                _ if extent.is_hole => (Kind::Hole, extent.end),
                Some(range) if range.start <= start => (Kind::Kept, extent.end.min(range.end)),
                Some(range) => (Kind::Data, extent.end.min(range.start)),
                None => (Kind::Data, extent.end),
            };
            self.write(&mut feed, &records::header(kind, end - start))?;
            self.input.position = start;
            match kind {
                Kind::Data => self.copy(&mut feed, end, |position| meter.show(position))?,
                Kind::Hole => skipped.holes += end - start,
                Kind::Kept => skipped.kept += end - start,
            }
            start = end;
        }
        self.input.position = total;
        self.check_end()?;
        let mut summary = watch(feed.finish(), |_| meter.show(total))?;
        summary.bytes = total;
        Ok((summary, skipped))
    }

    /// Feeds the input's bytes from its position up to `end`.
    fn copy(&mut self, feed: &mut Feed, end: u64, mut show: impl FnMut(u64)) -> Result<()> {
        let mut room = std::mem::take(&mut self.room);
        while let left @ 1.. = (end - self.input.position).min(READ_SIZE as u64) as usize
            && let Some(bytes) = self.input.read(&mut room[..left])?
        {
            self.write(feed, bytes)?;
            show(self.input.position);
        }
        self.room = room;
        Ok(())
    }

    /// Fails unless the input is as it was, and ends at its position.
    fn check_end(&mut self) -> Result<()> {
        while self.input.read(&mut self.room)?.is_some() {}
        Ok(())
    }

    fn write(&self, feed: &mut Feed, bytes: &[u8]) -> Result<()> {
        // The flush detects a failed transfer even while no input arrives.
        feed.write_all(bytes).and_then(|()| feed.flush()).map_err(|error| {
            error.downcast::<wd_copy::Error>().map_or_else(
                |other| Problem::error(self.input.name, format_args!("cannot send: {other}")),
                Problem::from,
            )
        })
    }
}
