//! Sends each call to its codec, with state that the thread reuses.

use std::cell::RefCell;

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Format, Task},
    driver::Call,
};

use crate::{decode, deflate, lz4, zstd};

const NOT_OFFERED: Error =
    Error::new(ErrorKind::Unsupported, "the CPU driver has no such task for this format");

/// Every codec's state, each made on first use.
#[derive(Default)]
struct Codecs {
    deflate: deflate::Blocks,
    zstd: zstd::Blocks,
    lz4: lz4::Blocks,
}

thread_local! {
    static CODECS: RefCell<Codecs> = RefCell::default();
}

#[inline]
pub(crate) fn run(mut call: Call<'_, Compression>) -> Result<Outcome<Compression>> {
    match CODECS.try_with(|codecs| codecs.borrow_mut().run(&mut call)) {
        Ok(result) => result,
        // The caller is a destructor of a thread that has already dropped ours.
        Err(_) => Codecs::default().run(&mut call),
    }
}

impl Codecs {
    #[inline]
    fn run(&mut self, call: &mut Call<'_, Compression>) -> Result<Outcome<Compression>> {
        let (setup, src, dst) = (call.setup, call.src, &mut *call.dst);
        let produced = match (call.task, setup.format) {
            (Task::Compress, Format::Zstd) => self.zstd.compress(setup, src, dst),
            (Task::Compress, Format::Lz4) => self.lz4.compress_frame(setup, src, dst),
            (Task::Compress, Format::Lz4Block) => self.lz4.compress_block(setup, src, dst),
            (Task::Compress, _) => self.deflate.compress(setup, src, dst),
            (Task::Decompress, Format::Zstd) => self.zstd.decompress(setup, src, dst),
            (Task::Decompress, Format::Lz4) => self.lz4.decompress_frames(src, dst),
            (Task::Decompress, Format::Lz4Block) => lz4::decompress_block(src, dst),
            (Task::Decompress, _) => self.deflate.decompress(setup, src, dst),
            (Task::Chunk, Format::Lz4) => self.lz4.compress_chunk(setup, src, dst),
            (Task::Chunk, format) if format.is_deflate() => {
                return self.deflate.compress_chunk(setup, src, dst);
            }
            _ => return step(call),
        }?;
        Ok(Outcome::new(src.len(), produced))
    }
}

/// Runs one step of a stream, whose state travels with it and not with the thread.
#[inline(never)]
fn step(call: &mut Call<'_, Compression>) -> Result<Outcome<Compression>> {
    let setup = call.setup;
    let Some(state) = call.stream.as_deref_mut() else {
        return Err(Error::new(ErrorKind::InvalidSetting, "a stream step needs a stream"));
    };
    match (call.task, setup.format) {
        (Task::Decode, _) => {
            let decoder = state.get_or_create(|| -> Result<Box<dyn decode::Decoder>> {
                Ok(match setup.format {
                    Format::Zstd => Box::new(zstd::Decoder::new(setup)?),
                    Format::Lz4 => Box::new(lz4::FrameDecoder::new()?),
                    format if format.is_deflate() => Box::new(deflate::Decoder::new(setup)),
                    _ => return Err(NOT_OFFERED),
                })
            })?;
            decoder.step(call.src, call.dst)
        }
        (Task::Encode(flush), Format::Zstd) => {
            state.get_or_create(|| zstd::Encoder::new(setup))?.step(call.src, call.dst, flush)
        }
        _ => Err(NOT_OFFERED),
    }
}
