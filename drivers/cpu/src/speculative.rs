//! Speculative decoding of a piece from the middle of a stream, before what precedes it is known.

use std::cell::RefCell;

use wd_core::{
    Outcome, Result,
    comp::{Compression, Format, Seal, Setup, Task},
    driver::Call,
};
use zstd_safe::DCtx;

use crate::{deflate::checksum, inflate::Inflater, zstd::window};

/// One thread's decoders, each made on first use.
#[derive(Default)]
struct Decoders {
    deflate: Option<Inflater>,
    zstd: Option<DCtx<'static>>,
}

thread_local! {
    static DECODERS: RefCell<Decoders> = RefCell::default();
}

/// Runs a [`Task::DecodeChunk`] or a [`Task::DecodeMembers`]. A wrongly guessed boundary is not
/// returned as an error, because the statistics would then show errors for a valid file.
pub(crate) fn run(call: &mut Call<'_, Compression>) -> Result<Outcome<Compression>> {
    let mut run = |decoders: &mut Decoders| match call.task {
        Task::DecodeChunk => {
            Ok(decoders.chunk(call.setup.format, call.src, call.dst).unwrap_or(Outcome::new(0, 0)))
        }
        _ => Ok(decoders.members(call.setup, call.src, call.dst)),
    };
    // A thread's destructors may call us after it has dropped its decoders.
    let result = DECODERS.try_with(|decoders| run(&mut decoders.borrow_mut()));
    result.unwrap_or_else(|_| run(&mut Decoders::default()))
}

impl Decoders {
    fn inflate(&mut self, format: Format, src: &[u8], dst: &mut [u8]) -> Option<(usize, usize)> {
        self.deflate.get_or_insert_default().member(format, src, dst)
    }

    fn chunk(
        &mut self,
        format: Format,
        src: &[u8],
        dst: &mut [u8],
    ) -> Option<Outcome<Compression>> {
        let (read, written) = self.inflate(Format::Deflate, src, dst)?;
        let plain = Seal::strip(src, &dst[..written]).filter(|_| read == src.len())?;
        Some(Outcome::chunk(read, plain.len(), checksum(format, plain)))
    }

    fn members(&mut self, setup: &Setup, src: &[u8], dst: &mut [u8]) -> Outcome<Compression> {
        let (mut consumed, mut produced) = (0, 0);
        while consumed < src.len() {
            let (src, dst) = (&src[consumed..], &mut dst[produced..]);
            let member = match setup.format {
                Format::Zstd => self.frame(setup, src, dst),
                _ => self.inflate(Format::Gzip, src, dst),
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
