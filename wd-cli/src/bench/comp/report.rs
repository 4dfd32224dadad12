//! The results. Field names are the JSON keys, on which scripts depend.

use std::fmt;

use serde::Serialize;

use super::measure::{BATCH, DEPTH};

#[derive(Serialize)]
pub struct Report {
    pub data: String,
    pub data_bytes: usize,
    pub threads: usize,
    pub formats: Vec<FormatReport>,
}

#[derive(Serialize)]
pub struct FormatReport {
    pub format: &'static str,
    pub level: i32,
    pub blocks: Vec<BlockReport>,
    pub stream: StreamReport,
}

#[derive(Serialize)]
pub struct BlockReport {
    pub block_bytes: usize,
    pub ratio: f64,
    pub compress_mb_per_s: f64,
    pub decompress_mb_per_s: f64,
    pub async_compress_mb_per_s: f64,
    pub async_over_sync: f64,
}

#[derive(Serialize)]
pub struct StreamReport {
    pub ratio: f64,
    pub compress_mb_per_s: f64,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "data: {} ({} bytes)", self.data, self.data_bytes)?;
        writeln!(f, "threads: {} for async and stream, 1 for sync", self.threads)?;
        writeln!(f, "async: compression from one thread, batches of {BATCH}, depth {DEPTH}")?;
        writeln!(f, "rates: MB/s of uncompressed data\n")?;
        writeln!(f, "format   level   block   ratio  compress  decompress     async  async/sync")?;
        self.formats.iter().try_for_each(|format| format.fmt(f))
    }
}

impl fmt::Display for FormatReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { format, level, blocks, stream } = self;
        for block in blocks {
            writeln!(
                f,
                "{format:<8} {level:>5} {:>3} KiB {:>7.2} {:>9.1} {:>11.1} {:>9.1} {:>10.2}x",
                block.block_bytes >> 10,
                block.ratio,
                block.compress_mb_per_s,
                block.decompress_mb_per_s,
                block.async_compress_mb_per_s,
                block.async_over_sync,
            )?;
        }
        let StreamReport { ratio, compress_mb_per_s } = stream;
        writeln!(f, "{format:<8} {level:>5}  stream {ratio:>7.2} {compress_mb_per_s:>9.1}")
    }
}
