//! Gathers a stream's input into pieces, and picks the way to compress them.

use std::{fmt::Display, io::Write};

use wd_core::comp::{CHUNK_HISTORY, HeaderParser, Task};

use super::{
    Flush, bgzf,
    chunked::Chunked,
    cuts::Cutter,
    framing::{self, Framing},
    piece::Piece,
    stepped::Stepped,
};
use crate::{
    Codec, Error, ErrorKind, Format, Preference, Result, Summary,
    io::{PANICKED, Sink},
};

/// Fixed, so that the output does not depend on the number of threads.
pub(super) const CHUNK: usize = 512 << 10;
/// A stream with one encoder gains nothing from longer pieces.
const STEP: usize = 64 << 10;
/// A shorter chunk compresses badly, because it starts with no history. A serial stream that is
/// flushed before this length switches to a single encoder.
const MIN_CHUNK: usize = 128 << 10;

const FINISHED: Error = Error::new(ErrorKind::InvalidSetting, "the stream is finished");
const SECOND_FRAME: Error = Error::new(
    ErrorKind::InvalidSetting,
    "a full flush starts a new zstd frame, but the content size was stated for one",
);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Threading {
    Serial,
    Parallel,
}

pub(super) struct StreamCompressor {
    codec: Codec,
    threading: Threading,
    piece: Piece,
    /// For an rsyncable stream of chunks.
    cutter: Option<Cutter>,
    state: State,
    /// Set for the duration of each call, so it stays set if the inner writer panics.
    is_poisoned: bool,
    pub(super) bytes_in: u64,
}

enum State {
    /// Nothing has been written. If all input fits one piece, it takes a single call.
    Fresh,
    Chunked(Box<Chunked>),
    Stepped(Box<Stepped>),
    Finished,
    /// Every further call returns this error.
    Failed(Error),
}

impl StreamCompressor {
    pub(super) fn new(codec: &Codec, threading: Threading) -> Result<Self> {
        codec.require_streams()?;
        let len = match threading {
            _ if codec.streams.is_bgzf => bgzf::BLOCK,
            Threading::Serial if !is_chunked(codec, threading) => STEP,
            _ => codec.streams.chunk_len.unwrap_or(CHUNK),
        };
        let is_parallel = threading == Threading::Parallel;
        let is_independent = codec.streams.is_bgzf || codec.streams.has_independent_chunks;
        let has_history = is_parallel && !is_independent && keeps_history(codec);
        let is_cut =
            is_parallel && codec.session.setup().is_rsyncable && is_chunked(codec, threading);
        Ok(Self {
            codec: codec.clone(),
            threading,
            piece: Piece::new(len, has_history)?,
            cutter: is_cut.then(Cutter::default),
            state: State::Fresh,
            is_poisoned: false,
            bytes_in: 0,
        })
    }

    /// Where the next input goes. It is never empty.
    pub(super) fn room(&mut self) -> &mut [u8] {
        self.piece.room()
    }

    /// Takes the first `len` bytes of the room as input.
    pub(super) fn commit(&mut self, len: usize, sink: &mut Sink<impl Write>) -> Result<()> {
        self.guarded(|this| {
            if let Some(stated) = this.codec.streams.content_size
                && this.bytes_in + len as u64 > stated
            {
                return Err(wrong_size(stated, "more"));
            }
            this.bytes_in += len as u64;
            match this.cutter.is_some() {
                true => this.commit_with_cuts(len, sink),
                false => this.commit_to_piece(len, false, sink),
            }
        })
    }

    fn commit_to_piece(
        &mut self,
        len: usize,
        is_cut: bool,
        sink: &mut Sink<impl Write>,
    ) -> Result<()> {
        self.piece.commit(len);
        if is_cut || self.piece.is_full() { self.send(Flush::None, sink) } else { Ok(()) }
    }

    fn commit_with_cuts(&mut self, len: usize, sink: &mut Sink<impl Write>) -> Result<()> {
        // What follows a cut belongs in another piece's buffer.
        let input = self.room()[..len].to_vec();
        let mut rest = &input[..];
        while !rest.is_empty() {
            let (chunk_len, room) = (self.piece.input().len(), self.piece.room());
            let most = rest.len().min(room.len());
            let cut = self.cutter.as_mut().and_then(|cutter| cutter.find(&rest[..most], chunk_len));
            let now = rest.split_off(..cut.unwrap_or(most)).expect("a cut lies within its input");
            room[..now.len()].copy_from_slice(now);
            self.commit_to_piece(now.len(), cut.is_some(), sink)?;
        }
        Ok(())
    }

    pub(super) fn write(&mut self, mut input: &[u8], sink: &mut Sink<impl Write>) -> Result<()> {
        self.guarded(|_| Ok(()))?;
        while !input.is_empty() {
            let room = self.room();
            let (now, later) = input.split_at(input.len().min(room.len()));
            room[..now.len()].copy_from_slice(now);
            self.commit(now.len(), sink)?;
            input = later;
        }
        Ok(())
    }

    pub(super) fn flush(&mut self, flush: Flush, sink: &mut Sink<impl Write>) -> Result<()> {
        self.guarded(|this| {
            match (flush, this.codec.streams.content_size) {
                (Flush::Finish, Some(stated)) if stated != this.bytes_in => {
                    return Err(wrong_size(stated, format_args!("only {}", this.bytes_in)));
                }
                (Flush::Full, Some(_)) if this.codec.format() == Format::Zstd => {
                    return Err(SECOND_FRAME);
                }
                _ => {}
            }
            match (flush, &this.state) {
                (Flush::None, _) => return Ok(()),
                (Flush::Finish, State::Fresh) if !this.codec.streams.is_bgzf => {
                    this.send_whole(sink)?
                }
                _ => this.send(flush, sink)?,
            }
            if flush == Flush::Finish {
                this.state = State::Finished;
            }
            sink.flush()
        })
    }

    /// Whether the stream has been written to its end without an error.
    pub(super) fn is_finished(&self) -> bool {
        matches!(self.state, State::Finished) && !self.is_poisoned
    }

    /// Whether the stream has neither ended nor failed.
    pub(super) fn is_open(&self) -> bool {
        !matches!(self.state, State::Finished | State::Failed(_)) && !self.is_poisoned
    }

    /// Makes sure that what has been written does not read as a whole stream.
    pub(super) fn abandon(&mut self, sink: &mut Sink<impl Write>) {
        if let (State::Stepped(stepped), false) = (&self.state, self.is_poisoned)
            && let Err(error) = stepped.abandon(sink)
        {
            log::error!("an abandoned stream could not be marked as cut: {error}");
        }
    }

    pub(super) fn summary(&self, bytes_out: u64) -> Summary {
        Summary { bytes_in: self.bytes_in, bytes_out, ..Summary::default() }
    }

    /// After a failure some output may be missing, so the stream must never look complete.
    fn guarded(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        match &self.state {
            _ if self.is_poisoned => return Err(PANICKED),
            State::Finished => return Err(FINISHED),
            State::Failed(error) => return Err(error.clone()),
            _ => {}
        }
        self.is_poisoned = true;
        let result = work(self);
        self.is_poisoned = false;
        result.inspect_err(|error| {
            self.state = State::Failed(error.clone());
            self.piece = Piece::placeholder();
        })
    }

    fn send_whole(&self, sink: &mut Sink<impl Write>) -> Result<()> {
        let packed = self.codec.compress(self.piece.input())?;
        match (&self.codec.streams.header, self.codec.streams.content_size) {
            (Some(header), _) => sink
                .put(&[header, &packed[HeaderParser::measure(Format::Gzip, &packed)?..]].concat()),
            (None, Some(len)) if self.codec.format() == Format::Lz4 => {
                sink.put(&framing::with_lz4_content_size(&packed, len))
            }
            _ => sink.put(&packed),
        }
    }

    fn send(&mut self, flush: Flush, sink: &mut Sink<impl Write>) -> Result<()> {
        let codec = &self.codec;
        let needs_history = flush == Flush::Sync
            && (1..MIN_CHUNK).contains(&self.piece.input().len())
            && self.threading == Threading::Serial
            && codec.format().is_deflate()
            && !codec.streams.is_bgzf
            && codec.session.streams_on_hardware(Task::SyncFlush);
        match &mut self.state {
            State::Chunked(chunks) if needs_history => {
                let stepped = Stepped::new(codec, chunks.take_framing(), self.threading)?;
                self.state = State::Stepped(Box::new(stepped));
                self.send(flush, sink)
            }
            State::Chunked(chunks) => {
                if !self.piece.input().is_empty() {
                    chunks.push(&mut self.piece, sink)?;
                }
                if flush == Flush::Full {
                    self.piece.forget_history();
                }
                chunks.flush(flush, sink)
            }
            State::Stepped(stepped) => {
                stepped.push(self.piece.input(), flush, sink)?;
                self.piece.clear();
                Ok(())
            }
            State::Finished => Err(FINISHED),
            State::Failed(error) => Err(error.clone()),
            State::Fresh => {
                let mut framing = Framing::begin(codec, sink)?;
                if self.piece.keeps_history() && codec.session.setup().dictionary.is_some() {
                    framing = send_head(codec, framing, &mut self.piece, sink)?;
                }
                self.state = match is_chunked(codec, self.threading) {
                    true => State::Chunked(Box::new(Chunked::new(
                        codec,
                        framing,
                        &self.piece,
                        self.threading,
                    )?)),
                    false => {
                        State::Stepped(Box::new(Stepped::new(codec, framing, self.threading)?))
                    }
                };
                self.send(flush, sink)
            }
        }
    }
}

/// Compresses the bytes that can reach the dictionary in one step of a stream, since chunks take none.
fn send_head(
    codec: &Codec,
    framing: Framing,
    piece: &mut Piece,
    sink: &mut Sink<impl Write>,
) -> Result<Framing> {
    let (mut stepped, input) = (Stepped::new(codec, framing, Threading::Serial)?, piece.input());
    stepped.push(&input[..input.len().min(CHUNK_HISTORY)], Flush::Sync, sink)?;
    piece.skip_head();
    Ok(stepped.into_framing())
}

fn wrong_size(stated: u64, given: impl Display) -> Error {
    let message =
        format!("the content size was stated as {stated} bytes, but the input has {given}");
    Error::with_message(ErrorKind::InvalidSetting, message)
}

/// Whether parallel chunks may be given history. Only the CPU driver takes it, so it would keep
/// chunks away from any other device.
pub(super) fn keeps_history(codec: &Codec) -> bool {
    codec.format().is_deflate()
        && codec.level() > 0
        && codec.session.input_lengths(Task::PrimedChunk).is_some()
        && codec.session.devices_also_take(Task::Chunk, CHUNK, Task::PrimedChunk)
}

/// Chunks need no state on a device, so each can run on any, and a device can help to check them.
fn is_chunked(codec: &Codec, threading: Threading) -> bool {
    let preference = codec.session.options().preference;
    let wants_hardware =
        matches!(preference, Preference::PreferHardware | Preference::RequireHardware)
            && codec.session.hardware_contexts(Task::Chunk, CHUNK) > 0;
    match codec.format() {
        // A zstd block depends on those before it, so one frame needs one encoder. Several frames
        // would be simpler, but some readers stop after the first.
        Format::Zstd => false,
        Format::Lz4 => true,
        _ => threading == Threading::Parallel || codec.streams.is_bgzf || wants_hardware,
    }
}
