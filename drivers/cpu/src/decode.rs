//! What the streaming decoders have in common.

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Format},
};

pub(crate) const WRONG_CHECKSUM: Error =
    Error::new(ErrorKind::Checksum, "the data does not match its stored checksum");
pub(crate) const WRONG_LENGTH: Error =
    Error::new(ErrorKind::Checksum, "the data does not match its stored length");

/// The error for a stream that names a dictionary which we do not have.
pub(crate) fn dictionary_error(has_another: bool) -> Error {
    if has_another {
        Error::new(ErrorKind::WrongDictionary, "the stream was written with another dictionary")
    } else {
        Error::new(ErrorKind::DictionaryNeeded, "the stream was written with a preset dictionary")
    }
}

/// A field of `N` bytes that may arrive in pieces.
#[derive(Clone, Copy)]
pub(crate) struct PartialField<const N: usize> {
    bytes: [u8; N],
    len: usize,
}

impl<const N: usize> Default for PartialField<N> {
    fn default() -> Self {
        Self { bytes: [0; N], len: 0 }
    }
}

impl<const N: usize> PartialField<N> {
    /// Takes the missing bytes from `src`, and returns the field once it is complete.
    pub(crate) fn fill(&mut self, src: &mut &[u8]) -> Option<[u8; N]> {
        let (taken, rest) = src.split_at(src.len().min(N - self.len));
        self.bytes[self.len..][..taken.len()].copy_from_slice(taken);
        (self.len, *src) = (self.len + taken.len(), rest);
        (self.len == N).then_some(self.bytes)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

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
            (0, 0) if step.detail.may_end => return Ok(written),
            (0, 0) if !step.detail.ended => return Err(Error::truncated()),
            _ => {}
        }
    }
}
