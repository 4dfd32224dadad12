//! Streams both ways, serial and parallel, and some left half done.

use std::io::{self, Read, Write};

use fastrand::Rng;
use futures_executor::block_on;
use wd_comp::{Codec, Error, Format};

use super::{SoakWorker, test_codec::TestCodec};
use crate::{
    check::{SoakResult, decodes_to, same},
    data::piece,
};

/// Uses only devices that do not corrupt output: a gzip stream detects corruption at its trailer,
/// and then fails.
pub fn run_on_devices(worker: &mut SoakWorker) -> SoakResult {
    let machine = &worker.testbed.machine;
    let test_codec = TestCodec::new(&machine.engine, machine.verify, &mut worker.rng)?;
    run_once(worker, &test_codec).map_err(|wrong| test_codec.describe_failure(wrong))
}

pub fn run_once(worker: &mut SoakWorker, test_codec: &TestCodec) -> SoakResult {
    let (codec, rng) = (&test_codec.codec, &mut worker.rng);
    if codec.format() == Format::Lz4Block {
        return Ok(());
    }
    let plain = piece(rng, &[4096, 200 << 10, 200 << 10, 2 << 20]);
    let streamed = write(codec, plain, rng).and_then(|packed| {
        if rng.u8(..8) == 0 {
            abandon(codec, plain, &packed)?;
        }
        Ok((read(codec, &packed, rng)?, packed))
    });
    match streamed {
        Ok((unpacked, packed)) => {
            decodes_to(codec.format(), &packed, plain)?;
            same(&unpacked, plain)?;
            worker.stats.pass(plain.len());
            Ok(())
        }
        Err(error) => {
            let error = error.downcast::<Error>()?;
            worker.stats.expect_error(&error, test_codec.may_fail_with(&error))
        }
    }
}

fn write(codec: &Codec, plain: &[u8], rng: &mut Rng) -> io::Result<Vec<u8>> {
    let mut packed = Vec::new();
    match rng.u8(..5) {
        4 => packed = block_on(read_async(codec.async_compressing_reader(plain)?))?,
        0 => _ = codec.compress_stream(plain, &mut packed)?,
        1 => _ = codec.compressing_reader(plain)?.read_to_end(&mut packed)?,
        way => {
            let mut writer =
                if way == 2 { codec.writer(packed)? } else { codec.parallel_writer(packed)? };
            for part in plain.chunks(rng.usize(1000..300_000)) {
                writer.write_all(part)?;
                if rng.u8(..8) == 0 {
                    writer.flush()?;
                }
            }
            packed = writer.finish()?;
        }
    }
    Ok(packed)
}

fn read(codec: &Codec, packed: &[u8], rng: &mut Rng) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    match rng.u8(..5) {
        4 => plain = block_on(read_async(codec.async_reader(packed)?))?,
        0 => _ = codec.decompress_stream(packed, &mut plain)?,
        1 => _ = codec.parallel_reader(packed)?.read_to_end(&mut plain)?,
        2 => _ = codec.reader(packed)?.read_to_end(&mut plain)?,
        _ => {
            let mut writer = codec.decompressing_writer(plain)?;
            packed.chunks(rng.usize(1000..100_000)).try_for_each(|part| writer.write_all(part))?;
            plain = writer.finish()?.0;
        }
    }
    Ok(plain)
}

async fn read_async(mut reader: impl futures_util::AsyncRead + Unpin) -> io::Result<Vec<u8>> {
    let mut all = Vec::new();
    futures_util::AsyncReadExt::read_to_end(&mut reader, &mut all).await?;
    Ok(all)
}

/// Gives up a writer and a reader with their chunks in flight.
fn abandon(codec: &Codec, plain: &[u8], packed: &[u8]) -> io::Result<()> {
    let mut writer = codec.parallel_writer(io::sink())?;
    writer.write_all(plain)?;
    writer.abandon();
    codec.parallel_reader(packed)?.read(&mut [0; 100]).map(drop)
}
