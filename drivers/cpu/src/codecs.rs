//! Sends each call to its codec, with state that the thread reuses.

use std::cell::RefCell;

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Format, Task},
    driver::Call,
};

use crate::{decode, deflate, lz4, speculative, zstd};

const NOT_OFFERED: Error =
    Error::new(ErrorKind::Unsupported, "the CPU driver has no such task for this format");

/// Every codec's state, each made on first use.
#[derive(Default)]
struct Codecs {
    deflate: deflate::Compressors,
    inflate: deflate::Decompressors,
    zstd_compressors: zstd::Compressors,
    lz4: lz4::OneShotLz4,
    unzstd: zstd::Decompressor,
    unlz4: lz4::Decompressor,
}

thread_local! {
    static CODECS: RefCell<Codecs> = RefCell::default();
}

#[inline(always)]
pub(crate) fn run(mut call: Call<'_, Compression>) -> Result<Outcome<Compression>> {
    if !matches!(call.task, Task::Compress | Task::Decompress) {
        return run_any(&mut call);
    }
    let mut result = Ok(0);
    match CODECS.try_with(|codecs| result = codecs.borrow_mut().one_shot(&mut call)) {
        Ok(()) => result.map(|produced| Outcome::new(call.src.len(), produced)),
        Err(_) => run_any(&mut call),
    }
}

#[inline(never)]
fn run_any(call: &mut Call<'_, Compression>) -> Result<Outcome<Compression>> {
    let mut run = |codecs: &mut Codecs| match call.task {
        Task::Compress | Task::Decompress => {
            Ok(Outcome::new(call.src.len(), codecs.one_shot(call)?))
        }
        Task::Chunk | Task::PrimedChunk => codecs.chunk(call),
        Task::Segment => codecs.deflate.compress_segment(call.setup.level, call.src, call.dst),
        Task::DecodeMembers | Task::DecodePiece | Task::Resolve => speculative::run(call),
        _ => step(call),
    };
    // A thread's destructors may call us after it has dropped its codecs.
    let result = CODECS.try_with(|codecs| run(&mut codecs.borrow_mut()));
    result.unwrap_or_else(|_| run(&mut Codecs::default()))
}

impl Codecs {
    #[inline(always)]
    fn one_shot(&mut self, call: &mut Call<'_, Compression>) -> Result<usize> {
        let (setup, src, dst) = (call.setup, call.src, &mut *call.dst);
        match (call.task == Task::Compress, setup.format) {
            (true, Format::Zstd) => self.zstd_compressors.compress(setup, src, dst),
            (true, Format::Lz4) => self.lz4.compress_frame(setup, src, dst),
            (true, Format::Lz4Block) => self.lz4.compress_block(setup, src, dst),
            (true, _) => self.deflate.compress(setup, src, dst),
            (false, Format::Zstd) => self.unzstd.run(setup, src, dst),
            (false, Format::Lz4) => self.unlz4.run(setup, src, dst),
            (false, Format::Lz4Block) => lz4::decompress_block(setup, src, dst),
            (false, _) => self.inflate.decompress(setup, src, dst),
        }
    }

    fn chunk(&mut self, call: &mut Call<'_, Compression>) -> Result<Outcome<Compression>> {
        let (setup, src, dst) = (call.setup, call.src, &mut *call.dst);
        match (call.task, setup.format) {
            (Task::Chunk, Format::Lz4) => {
                Ok(Outcome::new(src.len(), self.lz4.compress_chunk(setup, src, dst)?))
            }
            (task, format) if format.is_deflate() => {
                self.deflate.compress_chunk(setup, task, src, dst)
            }
            _ => Err(NOT_OFFERED),
        }
    }
}

/// Runs one step of a stream. Its state is stored in the stream, not in the thread.
fn step(call: &mut Call<'_, Compression>) -> Result<Outcome<Compression>> {
    let setup = call.setup;
    let Some(state) = call.stream.as_deref_mut() else {
        return Err(Error::new(ErrorKind::InvalidSetting, "a stream step needs a stream"));
    };
    match (call.task, setup.format) {
        (task @ (Task::Inflate | Task::Resume), format) => {
            let body = state.get_or_create(|| Ok(deflate::BodyDecoder::default()))?;
            if task == Task::Resume {
                body.resume(call.src)
            } else {
                body.step(format, call.src, call.dst)
            }
        }
        (Task::Decode, _) => {
            let decoder = state.get_or_create(|| -> Result<Box<dyn decode::Decoder>> {
                Ok(match setup.format {
                    Format::Zstd => Box::new(zstd::Decoder::new(setup)?),
                    Format::Lz4 => Box::new(lz4::Decoder::new(setup)?),
                    format if format.is_deflate() => Box::new(deflate::Decoder::new(setup)),
                    _ => return Err(NOT_OFFERED),
                })
            })?;
            decoder.step(call.src, call.dst)
        }
        (task, Format::Zstd) => {
            state.get_or_create(|| zstd::Encoder::new(setup))?.step(setup, call.src, call.dst, task)
        }
        (task, format) if format.is_deflate() => {
            state.get_or_create(|| deflate::Encoder::new(setup))?.step(call.src, call.dst, task)
        }
        _ => Err(NOT_OFFERED),
    }
}
