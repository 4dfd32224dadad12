//! From a reader to a writer, on one thread.

use std::io::{Read, Seek, SeekFrom, Write};

use wd_core::comp::Task;

use super::decoder::Decoder;
use crate::{
    Codec, Result, Summary,
    block::zeroed,
    io::{READ_MARGIN, Sink, read_error, read_some},
};

/// Small enough that a decoder's input and output stay in the cache.
const DECODE_INPUT: usize = 128 << 10;
const DECODE_OUTPUT: usize = 256 << 10;

impl Codec {
    /// Like [`decompress_stream`](Self::decompress_stream), from the input's current position. If
    /// the stream is on a device that fails, it seeks back and carries on elsewhere, however long
    /// the member is.
    pub fn decompress_seekable(
        &self,
        mut input: impl Read + Seek,
        output: impl Write,
    ) -> Result<Summary> {
        if !self.session.streams_on_hardware(Task::Decode) {
            return self.decompress_stream(input, output);
        }
        // A `File` may be a pipe.
        let Ok(start) = input.stream_position() else {
            return self.decompress_stream(input, output);
        };
        let mut decoder = Decoder::new(self);
        decoder.stream.rely_on_seeking();
        self.pump(decoder, input, output, |input, offset| {
            input.seek(SeekFrom::Start(start + offset)).map(drop).map_err(read_error)
        })
    }

    /// Decompresses `input` on this thread, through one [`Decoder`].
    pub(crate) fn decompress_serially(
        &self,
        input: impl Read,
        output: impl Write,
    ) -> Result<Summary> {
        self.pump(Decoder::new(self), input, output, |_, _| Ok(()))
    }

    /// `seek` is called only if the decoder relies on seeking.
    fn pump<R: Read>(
        &self,
        mut decoder: Decoder,
        mut input: R,
        output: impl Write,
        seek: impl Fn(&mut R, u64) -> Result<()>,
    ) -> Result<Summary> {
        self.require_streams()?;
        let mut sink = Sink::new(output);
        let (mut src, mut dst) = (zeroed(READ_MARGIN + DECODE_INPUT)?, zeroed(DECODE_OUTPUT)?);
        let src = &mut src[READ_MARGIN..];
        let (mut unread, mut last, mut bytes_in) = (0..0, false, 0);
        let mut needs_input = true;
        loop {
            if needs_input {
                src.copy_within(unread.clone(), 0);
                let read = read_some(&mut input, &mut src[unread.len()..])?;
                (unread, last) = (0..unread.len() + read, read == 0);
            }
            let step = decoder.step(&src[unread.clone()], &mut dst, last)?;
            if let Some(distance) = decoder.take_rewind() {
                bytes_in -= distance;
                seek(&mut input, bytes_in)?;
                (unread, needs_input) = (0..0, true);
                continue;
            }
            unread.start += step.consumed;
            bytes_in += step.consumed as u64;
            sink.put(&dst[..step.produced])?;
            if let Some(end) = step.end {
                sink.flush()?;
                return Ok(Summary {
                    bytes_in: decoder.bytes_in(bytes_in, &end),
                    bytes_out: sink.written,
                    ..decoder.check_end(end)?
                });
            }
            let stalled = step.consumed == 0 && step.produced == 0;
            needs_input = !last && (stalled || (unread.is_empty() && step.produced < dst.len()));
        }
    }
}
