//! Speculative decoding of a piece from the middle of a stream, before what precedes it is known.

use std::cell::RefCell;

use wd_core::{
    Error, Outcome, Result,
    comp::{Compression, Format, Setup, Task},
    driver::Call,
};
use zstd_safe::DCtx;

use crate::{
    inflate::{Inflater, piece},
    lz4,
    zstd::window,
};

/// One thread's decoders, each made on first use.
#[derive(Default)]
struct Decoders {
    deflate: Option<Inflater>,
    lz4: lz4::Decompressor,
    zstd: Option<DCtx<'static>>,
}

thread_local! {
    static DECODERS: RefCell<Decoders> = RefCell::default();
}

/// Runs a [`Task::DecodePiece`], a [`Task::Resolve`] or a [`Task::DecodeMembers`]. A wrongly guessed
/// boundary is not returned as an error, because the statistics would then show errors for a valid file.
pub(crate) fn run(call: &mut Call<'_, Compression>) -> Result<Outcome<Compression>> {
    let format = call.setup.format;
    let mut run = |decoders: &mut Decoders| match call.task {
        Task::DecodePiece => {
            let inflater = decoders.deflate.get_or_insert_default();
            Ok(piece::decode(inflater, format, call.src, call.dst).unwrap_or(Outcome::new(0, 0)))
        }
        Task::Resolve => piece::resolve(format, call.src, call.dst).ok_or_else(Error::output_full),
        _ => Ok(decoders.members(call.setup, call.src, call.dst)),
    };
    // A thread's destructors may call us after it has dropped its decoders.
    let result = DECODERS.try_with(|decoders| run(&mut decoders.borrow_mut()));
    result.unwrap_or_else(|_| run(&mut Decoders::default()))
}

impl Decoders {
    fn members(&mut self, setup: &Setup, src: &[u8], dst: &mut [u8]) -> Outcome<Compression> {
        let (mut consumed, mut produced) = (0, 0);
        while consumed < src.len() {
            let (src, dst) = (&src[consumed..], &mut dst[produced..]);
            let member = match setup.format {
                Format::Zstd => self.frame(setup, src, dst),
                Format::Lz4 => {
                    self.lz4.run(setup, src, dst).ok().map(|written| (src.len(), written))
                }
                _ => self.deflate.get_or_insert_default().member(Format::Gzip, src, dst),
            };
            let Some((read, written)) = member else { break };
            (consumed, produced) = (consumed + read, produced + written);
        }
        Outcome::new(consumed, produced)
    }

    fn frame(&mut self, setup: &Setup, src: &[u8], dst: &mut [u8]) -> Option<(usize, usize)> {
        window::check(src, setup.max_window_bits).ok()?;
        let frame = src.get(..zstd_safe::find_frame_compressed_size(src).ok()?)?;
        if self.zstd.is_none() {
            self.zstd = DCtx::try_create();
        }
        Some((frame.len(), self.zstd.as_mut()?.decompress(dst, frame).ok()?))
    }
}
