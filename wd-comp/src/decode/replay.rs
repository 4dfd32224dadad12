//! A driver's stream that outlives its device, by decoding the current member again elsewhere.

use std::{thread, time::Duration};

use wd_core::{Outcome, comp::Task};
use wd_sched::Stream;

use super::tally::Tally;
use crate::{Codec, Compression, Error, ErrorKind, Result};

const DEFAULT_MEMORY: usize = 16 << 20;
/// For one member.
const MOST_REPLAYS: u32 = 8;
/// Where no engine takes the stream, each pause is twice the last: 2.5 s in all.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const SCRATCH: usize = 128 << 10;
/// A device's input is copied at each step, so it gets about as much as there is room for.
const SHORTEST_OFFER: usize = 512;

/// Where the current member's input can be had again.
enum Source {
    Memory(Vec<u8>),
    /// The member has outgrown the memory limit.
    Nowhere,
    /// The caller can seek.
    Caller,
}

pub(super) struct Replayable {
    stream: Stream,
    source: Source,
    /// What the member has yielded so far, on hardware or before it left there.
    delivered: Tally,
    /// What the present stream has decoded. It lags behind during a replay.
    decoded: Tally,
    /// The member's input that the present stream has taken.
    taken: u64,
    /// The last bytes of that, which at the end are the trailer.
    tail: [u8; 8],
    replays: u32,
    has_begun: bool,
    /// What the device last said was wrong with the data.
    complaint: Option<ErrorKind>,
    rewind: Option<u64>,
    scratch: Vec<u8>,
}

impl Replayable {
    pub(super) fn new(codec: &Codec) -> Self {
        Self {
            stream: Stream::default(),
            source: Source::Memory(Vec::new()),
            delivered: Tally::new(codec.format()),
            decoded: Tally::new(codec.format()),
            taken: 0,
            tail: [0; 8],
            replays: 0,
            has_begun: false,
            complaint: None,
            rewind: None,
            scratch: Vec::new(),
        }
    }

    /// Keeps no input. The caller must then look at [`take_rewind`](Self::take_rewind) after each step.
    pub(super) fn rely_on_seeking(&mut self) {
        self.source = Source::Caller;
    }

    /// Starts on the CPU if the codec may use it, because `cause` has ended an earlier attempt.
    pub(super) fn avoid_hardware(&mut self, codec: &Codec, cause: &Error) {
        codec.session.restart(&mut self.stream, cause);
    }

    /// How many consumed bytes the caller must give again, if the last step lost its device.
    pub(super) fn take_rewind(&mut self) -> Option<u64> {
        self.rewind.take()
    }

    pub(super) fn awaits_rewind(&self) -> bool {
        self.rewind.is_some()
    }

    /// One [`Task::Decode`]. It makes progress if any is possible.
    pub(super) fn step(
        &mut self,
        codec: &Codec,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<Outcome<Compression>> {
        loop {
            if self.stream.is_on_cpu() && self.replays == 0 {
                return codec.session.step(&mut self.stream, Task::Decode, src, dst);
            }
            match self.attempt(codec, src, dst) {
                Ok(Some(outcome)) => return Ok(outcome),
                Ok(None) => {}
                Err(error) => self.recover(codec, error)?,
            }
            if self.awaits_rewind() {
                return Ok(Outcome::step(0, 0, false));
            }
        }
    }

    /// One step of the driver. `None` if it only caught up, so that the caller sees no progress.
    fn attempt(
        &mut self,
        codec: &Codec,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<Option<Outcome<Compression>>> {
        let backlog = match &self.source {
            Source::Memory(kept) => kept.get(self.taken as usize..).unwrap_or_default(),
            _ => &[],
        };
        let (is_fresh, behind) = (backlog.is_empty(), self.delivered.len() - self.decoded.len());
        let input = if is_fresh { src } else { backlog };
        let room = match behind {
            0 => dst,
            _ => &mut self.scratch[..behind.min(SCRATCH as u64) as usize],
        };
        let input = &input[..input.len().min(room.len().max(SHORTEST_OFFER))];
        let mut outcome = codec.session.step(&mut self.stream, Task::Decode, input, room)?;
        self.has_begun = true;
        let (is_on_cpu, ended) = (self.stream.is_on_cpu(), outcome.detail.ended);
        if is_on_cpu && self.replays == 0 {
            return Ok(Some(outcome));
        }
        let last_taken = &input[outcome.consumed.saturating_sub(8)..outcome.consumed];
        self.tail.rotate_left(last_taken.len());
        self.tail[8 - last_taken.len()..].copy_from_slice(last_taken);
        self.decoded.add(&room[..outcome.produced]);
        let is_stalled = outcome.consumed == 0 && outcome.produced == 0;
        let has_caught_up = outcome.produced as u64 >= behind;
        if (behind > 0 && has_caught_up && self.decoded != self.delivered)
            || (ended && !has_caught_up)
            || (!is_fresh && (is_stalled || (ended && outcome.consumed < backlog.len())))
        {
            let cause =
                "decoding it again gave other bytes than its device had; discard the output";
            return Err(Error::new(ErrorKind::StreamLost, cause));
        }
        // A device checks what it decoded, and not what reached our memory.
        if ended && !is_on_cpu && !self.decoded.matches_trailer(self.tail) {
            return Err(codec.session.reject(&mut self.stream));
        }
        self.taken += outcome.consumed as u64;
        if !is_fresh {
            outcome.consumed = 0;
        } else if is_on_cpu {
            self.source.release();
        } else {
            self.source.keep(&src[..outcome.consumed], memory_limit(codec));
        }
        if behind == 0 {
            self.delivered = self.decoded;
        } else {
            outcome.produced = 0;
        }
        if ended {
            self.end_member(codec);
        }
        let is_news = ended || is_stalled || outcome.consumed > 0 || outcome.produced > 0;
        Ok(is_news.then_some(outcome))
    }

    fn end_member(&mut self, codec: &Codec) {
        if self.replays > 0 {
            // The next member may go back to hardware.
            self.stream = Stream::default();
        }
        match &mut self.source {
            Source::Memory(kept) => kept.clear(),
            Source::Nowhere => self.source = Source::Memory(Vec::new()),
            Source::Caller => {}
        }
        self.delivered = Tally::new(codec.format());
        (self.decoded, self.taken, self.replays, self.complaint) = (self.delivered, 0, 0, None);
    }

    /// Prepares a replay, or returns the stream's final error.
    fn recover(&mut self, codec: &Codec, error: Error) -> Result<()> {
        let kind = error.kind();
        let is_homeless = !self.stream.is_on_cpu() && !self.stream.is_on_hardware();
        let is_outage = matches!(kind, ErrorKind::Unavailable | ErrorKind::TimedOut);
        // A first step has been tried elsewhere already, and a second opinion is the last.
        let is_verdict = !is_outage && (is_homeless || self.complaint == Some(kind));
        if self.stream.is_on_cpu() || kind == ErrorKind::StreamLost || is_verdict {
            return Err(error);
        }
        let lost = |why: String| {
            Err(Error::with_message(ErrorKind::StreamLost, format!("{}; {why}", error.cause())))
        };
        if self.replays == MOST_REPLAYS {
            let why = format!("{MOST_REPLAYS} attempts to carry on failed");
            return if self.has_begun { lost(why) } else { Err(error) };
        }
        match self.source {
            Source::Memory(_) => {}
            Source::Caller => self.rewind = Some(self.taken).filter(|&taken| taken > 0),
            Source::Nowhere => {
                return lost(format!(
                    "more than {} bytes of input would be needed again: raise memory_limit, or \
                     use decompress_seekable",
                    memory_limit(codec)
                ));
            }
        }
        if is_homeless {
            thread::sleep(FIRST_PAUSE * (1 << self.replays));
        }
        log::warn!("decoding a stream again from the start of its member: {error}");
        codec.session.restart(&mut self.stream, &error);
        self.scratch.resize(SCRATCH, 0);
        self.complaint = if is_outage { self.complaint } else { Some(kind) };
        (self.decoded, self.taken) = (Tally::new(codec.format()), 0);
        self.replays += 1;
        Ok(())
    }
}

fn memory_limit(codec: &Codec) -> usize {
    codec.streams.memory_limit.unwrap_or(DEFAULT_MEMORY)
}

impl Source {
    fn keep(&mut self, input: &[u8], limit: usize) {
        let Self::Memory(kept) = self else { return };
        let len = kept.len() + input.len();
        let capacity = len.next_power_of_two().min(limit);
        if len <= limit && kept.try_reserve_exact(capacity - kept.len()).is_ok() {
            kept.extend_from_slice(input);
        } else {
            self.release();
        }
    }

    fn release(&mut self) {
        if let Self::Memory(_) = self {
            *self = Self::Nowhere;
        }
    }
}
