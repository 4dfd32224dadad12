//! What the device does with one job.

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Format, Task},
    driver::Call,
};
use zlib_rs::{Deflate, DeflateConfig, DeflateFlush, Status, adler32::adler32, crc32::crc32};

pub fn run(call: Call<'_, Compression>) -> Result<Outcome<Compression>> {
    let is_chunk = call.task == Task::Chunk;
    // As in zlib, the window's size also chooses the header and trailer.
    let (window_bits, checksum) = match (call.setup.format, is_chunk) {
        (Format::Gzip, false) => (16 + 15, 0),
        (Format::Zlib, false) => (15, 0),
        (Format::Gzip, true) => (-15, crc32(0, call.src)),
        (Format::Zlib, true) => (-15, adler32(1, call.src)),
        _ => (-15, 0),
    };
    let config = DeflateConfig { window_bits, ..DeflateConfig::new(call.setup.level) };
    let mut stream = Deflate::new_with_config(config);
    let flush = if is_chunk { DeflateFlush::SyncFlush } else { DeflateFlush::Finish };
    let status = stream.compress(call.src, call.dst, flush);
    let status = status.map_err(|error| Error::new(ErrorKind::Unavailable, error.as_str()))?;
    let produced = stream.total_out() as usize;
    // Only room left over proves that a flush is complete.
    let fits = if is_chunk { produced < call.dst.len() } else { status == Status::StreamEnd };
    if fits {
        Ok(Outcome::chunk(call.src.len(), produced, checksum))
    } else {
        Err(Error::output_full())
    }
}
