//! `compress` and `decompress` on pages, timed as `python_calls.py` times them.

use std::{fs, hint::black_box, path::PathBuf, time::Instant};

use clap::Args;
use wd_comp::{Codec, Format};

use crate::{Result, sync_calls::Direction};

const PAGE: usize = 4096;
const TURNS: usize = 200;

#[derive(Args)]
pub struct Options {
    file: PathBuf,
    format: Format,
    direction: Direction,
}

/// The seconds of one call, in the fastest turn.
pub fn run(options: &Options) -> Result<f64> {
    let (codec, data) = (Codec::new(options.format)?, fs::read(&options.file)?);
    let mut inputs = Vec::from_iter(data.chunks(PAGE).map(<[u8]>::to_vec));
    let call = match options.direction {
        Direction::Compress => Codec::compress,
        Direction::Decompress => {
            inputs =
                inputs.iter().map(|page| codec.compress(page)).collect::<wd_comp::Result<_>>()?;
            Codec::decompress
        }
    };
    let mut best = f64::INFINITY;
    for _ in 0..TURNS {
        let start = Instant::now();
        for input in &inputs {
            black_box(call(&codec, input)?);
        }
        best = best.min(start.elapsed().as_secs_f64());
    }
    Ok(best / inputs.len() as f64)
}
