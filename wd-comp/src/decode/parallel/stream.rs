//! A stream that starts on the caller's thread, and takes on more threads once it proves long.

use std::{io::Read, time::Instant};

use super::{
    KIB,
    cursor::{Cursor, Step},
    input::Input,
    outbox::{Home, Output},
    pipeline::Pipeline,
    plan::PieceStats,
};
use crate::{Buffer, Codec, Error, Format, Preference, Result, Summary, decode::too_much_output};

/// Less input is not worth threads.
const SMALL_INPUT: u64 = 128 * KIB as u64;
/// The same for input that comes in bits, and so may pause at any time without a sign.
const SMALL_LIVE_INPUT: u64 = 2048 * KIB as u64;
/// Small enough to stay in the cache.
const STEP_CAPACITY: usize = 256 * KIB;

pub(in crate::decode) struct ParallelStream<R> {
    codec: Codec,
    input: Input<R>,
    /// Until the pipeline takes it.
    cursor: Option<Box<Cursor>>,
    pipeline: Option<Box<Pipeline>>,
    has_tried_threads: bool,
    current: Option<Output>,
    bytes_out: u64,
    final_result: Option<Result<Summary>>,
}

pub(super) enum Item {
    Output(Output),
    /// Its `bytes_out` is not set.
    End(Summary),
}

pub(in crate::decode) fn decodes_in_parallel(codec: &Codec) -> bool {
    codec.format() != Format::Lz4Block
        && cfg!(feature = "cpu")
        && codec.engine().threads() > 1
        && codec.session.setup().dictionary.is_none()
        && matches!(codec.session.options().preference, Preference::Auto | Preference::CpuOnly)
}

impl<R> ParallelStream<R> {
    pub(in crate::decode) fn new(codec: &Codec, input: R) -> Self {
        Self {
            codec: codec.clone(),
            input: Input::new(input),
            cursor: Some(Box::new(Cursor::new(codec))),
            pipeline: None,
            has_tried_threads: false,
            current: None,
            bytes_out: 0,
            final_result: None,
        }
    }

    pub(super) fn source(&self) -> &R {
        &self.input.reader
    }

    pub(super) fn source_mut(&mut self) -> &mut R {
        &mut self.input.reader
    }

    pub(super) fn summary(&self) -> Summary {
        let ended = self.final_result.as_ref().and_then(|final_result| final_result.as_ref().ok());
        Summary { bytes_out: self.bytes_out, ..ended.copied().unwrap_or_default() }
    }

    /// The output of the last [`advance`](Self::advance). It may be empty.
    pub(in crate::decode) fn output(&self) -> &[u8] {
        self.current.as_ref().map_or(&[], |output| &output.buffer[output.range.clone()])
    }
}

impl<R: Read> ParallelStream<R> {
    /// Moves to the next buffer of output, or returns the summary if the stream has ended.
    pub(in crate::decode) fn advance(&mut self) -> Result<Option<Summary>> {
        let delivered = self.current.take();
        if let Some(final_result) = &self.final_result {
            return final_result.clone().map(Some);
        }
        let item = match &mut self.pipeline {
            Some(pipeline) => {
                delivered.into_iter().for_each(|output| pipeline.recycle(output));
                pipeline.next(&mut self.input).map(Some)
            }
            None => self.decode_here(delivered.map(|output| output.buffer)),
        };
        match item {
            Ok(None) => {}
            Ok(Some(Item::Output(mut output))) => {
                let limit = self.codec.streams.max_output;
                if output.range.len() as u64 > limit - self.bytes_out {
                    output.range.end = output.range.start + (limit - self.bytes_out) as usize;
                    self.final_result = Some(Err(too_much_output(limit)));
                }
                self.bytes_out += output.range.len() as u64;
                self.current = Some(output);
            }
            Ok(Some(Item::End(summary))) => {
                self.final_result = Some(Ok(Summary { bytes_out: self.bytes_out, ..summary }));
            }
            Err(error) => self.final_result = Some(Err(error)),
        }
        Ok(None)
    }

    /// `None` if it has started the pipeline instead.
    fn decode_here(&mut self, spare: Option<Buffer>) -> Result<Option<Item>> {
        let mut buffer = spare.map_or_else(|| Buffer::try_with_capacity(STEP_CAPACITY), Ok)?;
        loop {
            let (cursor, input) =
                (self.cursor.as_mut().expect("there is no pipeline"), &mut self.input);
            let is_last = input.is_exhausted && input.failure.is_none();
            match cursor.step(input.unread(), buffer.room_mut(), is_last)? {
                Step::Advanced { consumed, produced, .. } => {
                    input.consume(consumed);
                    if produced > 0 {
                        buffer.set_len(produced);
                        return Ok(Some(Item::Output(Output::whole(buffer, Home::Verifier))));
                    }
                }
                Step::Ended { trailing_garbage } => {
                    return cursor.check_end(trailing_garbage).map(|it| Some(Item::End(it)));
                }
                Step::NeedsInput if input.is_exhausted => {
                    return Err(input.failure.take().unwrap_or(Error::truncated()));
                }
                Step::NeedsInput => {
                    let consumed = cursor.consumed + input.unread().len() as u64;
                    let small = if input.is_fluent() { SMALL_INPUT } else { SMALL_LIVE_INPUT };
                    if consumed >= small && !std::mem::replace(&mut self.has_tried_threads, true) {
                        let (produced, member_len) = (self.bytes_out, cursor.member_len());
                        let stats = PieceStats {
                            consumed: consumed as usize,
                            produced,
                            speculation_hit: None,
                            member_len,
                        };
                        self.pipeline =
                            Pipeline::start(&self.codec, &mut self.cursor, &stats).map(Box::new);
                        return Ok(None);
                    }
                    input.read_more(Instant::now());
                }
            }
        }
    }
}
