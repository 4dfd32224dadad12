//! A decode stream that survives the failure of its device, by decoding the current member again on
//! another.

use std::{thread, time::Duration};

use wd_core::{Outcome, comp::Task};
use wd_sched::Stream;

use super::digest::OutputDigest;
use crate::{Codec, Compression, Error, ErrorKind, Result};

const DEFAULT_MEMORY: usize = 16 << 20;
/// The limit for one member.
const MAX_REPLAYS: u32 = 8;
/// The first sleep when no device accepts the stream. It doubles with each attempt, to 2.5 s in
/// total.
const INITIAL_BACKOFF: Duration = Duration::from_millis(10);
const SCRATCH: usize = 128 << 10;
/// A device's input is copied at each step, so a step gets no more input than it has output space,
/// or this much if that is more.
const MIN_STEP_INPUT: usize = 512;

/// Where a replay gets the current member's input from.
enum ReplaySource {
    Memory(Vec<u8>),
    /// The member has outgrown the memory limit.
    Discarded,
    /// The caller can seek.
    Caller,
}

pub(super) struct ReplayableStream {
    stream: Stream,
    source: ReplaySource,
    /// The member's output that the caller has received. It is not tracked for a member that runs
    /// only on the CPU.
    delivered: OutputDigest,
    /// The output of the current `stream`. It lags behind `delivered` during a replay.
    decoded: OutputDigest,
    /// How much of the member's input the current `stream` has consumed.
    consumed: u64,
    /// The last 8 bytes consumed. At the end of a member they hold its trailer.
    tail: [u8; 8],
    replays: u32,
    has_begun: bool,
    /// The last data error that a device reported for this member.
    last_data_error: Option<ErrorKind>,
    rewind: Option<u64>,
    scratch: Vec<u8>,
}

impl ReplayableStream {
    pub(super) fn new(codec: &Codec) -> Self {
        Self {
            stream: Stream::default(),
            source: ReplaySource::Memory(Vec::new()),
            delivered: OutputDigest::new(codec.format()),
            decoded: OutputDigest::new(codec.format()),
            consumed: 0,
            tail: [0; 8],
            replays: 0,
            has_begun: false,
            last_data_error: None,
            rewind: None,
            scratch: Vec::new(),
        }
    }

    /// Keeps no input. The caller must then look at [`take_rewind`](Self::take_rewind) after each step.
    pub(super) fn rely_on_seeking(&mut self) {
        self.source = ReplaySource::Caller;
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
        codec.session.follow_fork(&mut self.stream);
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

    /// Runs one step of the driver. Returns `None` if the step only replayed old data, and so has
    /// nothing for the caller.
    fn attempt(
        &mut self,
        codec: &Codec,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<Option<Outcome<Compression>>> {
        let backlog = match &self.source {
            ReplaySource::Memory(kept) => kept.get(self.consumed as usize..).unwrap_or_default(),
            _ => &[],
        };
        let (is_new_input, behind) =
            (backlog.is_empty(), self.delivered.len() - self.decoded.len());
        let input = if is_new_input { src } else { backlog };
        let room = match behind {
            0 => dst,
            _ => &mut self.scratch[..behind.min(SCRATCH as u64) as usize],
        };
        let input = &input[..input.len().min(room.len().max(MIN_STEP_INPUT))];
        let mut outcome = codec.session.step(&mut self.stream, Task::Decode, input, room)?;
        self.has_begun = true;
        let (is_on_cpu, ended) = (self.stream.is_on_cpu(), outcome.detail.ended);
        if is_on_cpu && self.replays == 0 {
            return Ok(Some(outcome));
        }
        let last_consumed = &input[outcome.consumed.saturating_sub(8)..outcome.consumed];
        self.tail.rotate_left(last_consumed.len());
        self.tail[8 - last_consumed.len()..].copy_from_slice(last_consumed);
        self.decoded.add(&room[..outcome.produced]);
        let is_stalled = outcome.consumed == 0 && outcome.produced == 0;
        let has_caught_up = outcome.produced as u64 >= behind;
        if (behind > 0 && has_caught_up && self.decoded != self.delivered)
            || (ended && !has_caught_up)
            || (!is_new_input && (is_stalled || (ended && outcome.consumed < backlog.len())))
        {
            let cause =
                "decoding it again gave other bytes than its device had; discard the output";
            return Err(Error::new(ErrorKind::StreamLost, cause));
        }
        // A device checksums what it decoded, not what reached our memory, so check the trailer
        // again.
        if ended && !is_on_cpu && !self.decoded.matches_trailer(self.tail) {
            return Err(codec.session.reject(&mut self.stream));
        }
        self.consumed += outcome.consumed as u64;
        if !is_new_input {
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
        let should_return = ended || is_stalled || outcome.consumed > 0 || outcome.produced > 0;
        Ok(should_return.then_some(outcome))
    }

    fn end_member(&mut self, codec: &Codec) {
        if self.replays > 0 {
            // The next member may go back to hardware.
            self.stream = Stream::default();
        }
        match &mut self.source {
            ReplaySource::Memory(kept) => kept.clear(),
            ReplaySource::Discarded => self.source = ReplaySource::Memory(Vec::new()),
            ReplaySource::Caller => {}
        }
        self.delivered = OutputDigest::new(codec.format());
        (self.decoded, self.consumed, self.replays, self.last_data_error) =
            (self.delivered, 0, 0, None);
    }

    /// Prepares a replay, or returns the stream's final error.
    fn recover(&mut self, codec: &Codec, error: Error) -> Result<()> {
        let kind = error.kind();
        let has_no_device = !self.stream.is_on_cpu() && !self.stream.is_on_hardware();
        let is_outage = matches!(kind, ErrorKind::Unavailable | ErrorKind::TimedOut);
        // A data error is final in two cases: on a first step, which the scheduler has already
        // retried elsewhere, and when a replay gives the same error.
        let is_final = !is_outage && (has_no_device || self.last_data_error == Some(kind));
        if self.stream.is_on_cpu() || kind == ErrorKind::StreamLost || is_final {
            return Err(error);
        }
        let lost = |why: String| {
            Err(Error::with_message(ErrorKind::StreamLost, format!("{}; {why}", error.cause())))
        };
        if self.replays == MAX_REPLAYS {
            let why = format!("{MAX_REPLAYS} attempts to carry on failed");
            return if self.has_begun { lost(why) } else { Err(error) };
        }
        match self.source {
            ReplaySource::Memory(_) => {}
            ReplaySource::Caller => {
                self.rewind = Some(self.consumed).filter(|&consumed| consumed > 0)
            }
            ReplaySource::Discarded => {
                return lost(format!(
                    "more than {} bytes of input would be needed again: raise memory_limit, or \
                     use decompress_seekable",
                    memory_limit(codec)
                ));
            }
        }
        if has_no_device {
            thread::sleep(INITIAL_BACKOFF * (1 << self.replays));
        }
        log::warn!("decoding a stream again from the start of its member: {error}");
        codec.session.restart(&mut self.stream, &error);
        self.scratch.resize(SCRATCH, 0);
        self.last_data_error = if is_outage { self.last_data_error } else { Some(kind) };
        (self.decoded, self.consumed) = (OutputDigest::new(codec.format()), 0);
        self.replays += 1;
        Ok(())
    }
}

fn memory_limit(codec: &Codec) -> usize {
    codec.streams.memory_limit.unwrap_or(DEFAULT_MEMORY)
}

impl ReplaySource {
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
            *self = Self::Discarded;
        }
    }
}
