//! Decompresses whole buffers.

use wd_core::{Result, comp::Setup};

use super::Decoder;
use crate::{decode::decode_all, inflate::Inflater};

/// One thread's decoders, each made on first use.
#[derive(Default)]
pub(crate) struct Decompressors {
    inflater: Option<Inflater>,
    decoder: Option<Box<Decoder>>,
}

impl Decompressors {
    #[inline]
    pub(crate) fn decompress(
        &mut self,
        setup: &Setup,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<usize> {
        let inflater = self.inflater.get_or_insert_default();
        match inflater.member(setup.format, src, dst) {
            Some((read, written)) if read == src.len() => Ok(written),
            first => decompress_rest(inflater, &mut self.decoder, setup, src, dst, first),
        }
    }
}

/// Continues after a first member that failed to decode, or that more input follows.
#[inline(never)]
fn decompress_rest(
    inflater: &mut Inflater,
    decoder: &mut Option<Box<Decoder>>,
    setup: &Setup,
    mut src: &[u8],
    dst: &mut [u8],
    mut member: Option<(usize, usize)>,
) -> Result<usize> {
    let mut written = 0;
    while let Some((read, produced)) = member {
        (src, written) = (&src[read..], written + produced);
        if !setup.format.has_next_member(src)? {
            return Ok(written);
        }
        member = inflater.member(setup.format, src, &mut dst[written..]);
    }
    // Only a stream has dictionaries, and says why it failed.
    let decoder = decoder.get_or_insert_with(|| Box::new(Decoder::new(setup)));
    decoder.restart(setup);
    Ok(written + decode_all(&mut **decoder, setup.format, src, &mut dst[written..])?)
}
