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
pub(crate) fn decode_all(
    decoder: &mut impl Decoder,
    format: Format,
    mut src: &[u8],
    dst: &mut [u8],
) -> Result<usize> {
    let mut written = 0;
    loop {
        // A full buffer is an error only if the stream really has another byte to give.
        let full = written == dst.len();
        let mut probe = [0];
        let step = decoder.step(src, if full { &mut probe } else { &mut dst[written..] })?;
        if full && step.produced > 0 {
            return Err(Error::output_full());
        }
        src = &src[step.consumed..];
        written += step.produced;
        if step.detail.ended {
            if !format.has_next_member(src)? {
                return Ok(written);
            }
        } else if step.consumed == 0 && step.produced == 0 {
            return Err(Error::truncated());
        }
    }
}
