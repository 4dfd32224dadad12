//! The results. Field names are the JSON keys, on which scripts depend.

use std::fmt;

use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    pub link: &'static str,
    pub size_bytes: usize,
    #[serde(flatten)]
    pub rates: Rates,
    #[serde(flatten)]
    pub transfer: Option<Transfer>,
}

#[derive(Serialize)]
pub struct Rates {
    pub turns: usize,
    pub gb_per_s: f64,
    pub memcpy_gb_per_s: f64,
    pub over_memcpy: f64,
}

/// What only a copy between processes has.
#[derive(Serialize)]
pub struct Transfer {
    pub chunk_bytes: usize,
    pub encrypted: bool,
    pub checksums: bool,
    pub waiting_cpu_percent: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scattered: Option<Scattered>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overlap: Option<Overlap>,
}

#[derive(Serialize)]
pub struct Scattered {
    pub pages: u32,
    pub contiguous_ms: f64,
    pub scattered_ms: f64,
    pub over_contiguous: f64,
}

#[derive(Serialize)]
pub struct Overlap {
    pub turns: usize,
    pub link_us_per_chunk: f64,
    pub serial_sleep_us_per_chunk: f64,
    pub overlapped_sleep_us_per_chunk: f64,
    pub serial_ms: f64,
    pub overlapped_ms: f64,
    pub ratio: f64,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { link, size_bytes, rates, transfer } = self;
        let Rates { turns, gb_per_s, memcpy_gb_per_s, over_memcpy } = rates;
        writeln!(f, "size: {size_bytes} bytes; medians of {turns} turns, each verified\n")?;
        writeln!(f, "copy         GB/s  over memcpy")?;
        writeln!(f, "{link:<8} {gb_per_s:>8.3} {over_memcpy:>11.2}x")?;
        writeln!(f, "memcpy   {memcpy_gb_per_s:>8.3}")?;
        let Some(Transfer { chunk_bytes, waiting_cpu_percent, scattered, overlap, .. }) = transfer
        else {
            return Ok(());
        };
        writeln!(f, "\nchunks: {chunk_bytes} bytes")?;
        writeln!(f, "a waiting receiver: {waiting_cpu_percent:.3}% of a core")?;
        if let Some(Scattered { pages, over_contiguous, .. }) = scattered {
            writeln!(
                f,
                "a pull of {pages} scattered pages: {over_contiguous:.2}x the speed of a contiguous one"
            )?;
        }
        overlap.iter().try_for_each(|overlap| overlap.fmt(f))
    }
}

impl fmt::Display for Overlap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "the link: {:.0} µs a chunk\n", self.link_us_per_chunk)?;
        writeln!(f, "consumer    µs asleep a chunk  total ms")?;
        for (name, sleep, total) in [
            ("afterwards", self.serial_sleep_us_per_chunk, self.serial_ms),
            ("overlapped", self.overlapped_sleep_us_per_chunk, self.overlapped_ms),
        ] {
            writeln!(f, "{name} {sleep:>18.0} {total:>9.2}")?;
        }
        writeln!(f, "ratio {:>32.2}x", self.ratio)
    }
}
