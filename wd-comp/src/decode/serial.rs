//! From a reader to a writer, on one thread.

use std::io::{Read, Write};

use super::decoder::Decoder;
use crate::{
    Codec, Result, Summary,
    io::{Sink, read_some},
};

/// Small enough that a decoder's input and output stay in the cache.
const DECODE_INPUT: usize = 128 << 10;
const DECODE_OUTPUT: usize = 256 << 10;

impl Codec {
    /// Decompresses `input` on this thread, through one [`Decoder`].
    pub(crate) fn decompress_serially(
        &self,
        mut input: impl Read,
        output: impl Write,
    ) -> Result<Summary> {
        self.require_streams()?;
        let (mut decoder, mut sink) = (Decoder::new(self), Sink::new(output));
        let (mut src, mut dst) = (vec![0; DECODE_INPUT], vec![0; DECODE_OUTPUT]);
        let (mut unread, mut last, mut bytes_in) = (0..0, false, 0);
        let mut hungry = true;
        loop {
            if hungry {
                src.copy_within(unread.clone(), 0);
                let read = read_some(&mut input, &mut src[unread.len()..])?;
                (unread, last) = (0..unread.len() + read, read == 0);
            }
            let step = decoder.step(&src[unread.clone()], &mut dst, last)?;
            unread.start += step.consumed;
            bytes_in += step.consumed as u64;
            sink.put(&dst[..step.produced])?;
            if let Some(end) = step.end {
                sink.flush()?;
                let trailing_garbage = end.trailing_garbage;
                return Ok(Summary { bytes_in, bytes_out: sink.written, trailing_garbage });
            }
            let stalled = step.consumed == 0 && step.produced == 0;
            hungry = !last && (stalled || (unread.is_empty() && step.produced < dst.len()));
        }
    }
}
