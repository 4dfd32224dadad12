//! What the streaming decoders have in common.

use wd_core::{
    Error, Outcome, Result,
    comp::{Compression, Format},
};

pub(crate) trait Decoder: Send {
    /// Decodes what it can. After the end of a member it is ready for the next.
    fn step(&mut self, src: &[u8], dst: &mut [u8]) -> Result<Outcome<Compression>>;
}

/// Decodes every member of `src` into `dst`. Unlike the one-shot codecs, this tells truncation,
/// corruption, a wrong checksum and a lack of room apart.
#[inline(always)]
pub(crate) fn decode_all(
    decoder: &mut impl Decoder,
    format: Format,
    src: &[u8],
    dst: &mut [u8],
) -> Result<usize> {
    match decoder.step(src, dst)? {
        first if first.detail.ended && first.consumed == src.len() => Ok(first.produced),
        first => decode_rest(decoder, format, src, dst, first),
    }
}

#[inline(never)]
fn decode_rest(
    decoder: &mut impl Decoder,
    format: Format,
    mut src: &[u8],
    dst: &mut [u8],
    mut step: Outcome<Compression>,
) -> Result<usize> {
    let mut written = 0;
    loop {
        src = &src[step.consumed..];
        written += step.produced;
        if step.detail.ended && !format.has_next_member(src)? {
            return Ok(written);
        }
        // A full buffer is an error only if the stream really has another byte to give.
        let (full, mut probe) = (written == dst.len(), [0]);
        step = decoder.step(src, if full { &mut probe } else { &mut dst[written..] })?;
        match (step.consumed, step.produced) {
            (_, 1..) if full => return Err(Error::output_full()),
            (0, 0) if !step.detail.ended => return Err(Error::truncated()),
            _ => {}
        }
    }
}
