//! `wd bench comp`.

mod measure;
mod report;

use std::{path::PathBuf, time::Duration};

use clap::Args;
use report::{FormatReport, Report};
use wd_comp::{Codec, Format};

use super::{output::OutputArgs, parse_seconds, sample::Sample};
use crate::{
    engine::EngineArgs,
    formats::{self, FORMATS},
    problem::Result,
};

const BLOCK_SIZES: [usize; 2] = [4 << 10, 64 << 10];
/// Three for each block size, and one for the stream.
const TIMINGS_PER_FORMAT: usize = 3 * BLOCK_SIZES.len() + 1;

#[derive(Debug, Args)]
pub struct CompArgs {
    /// Data to measure on, up to 16 MiB in all [default: built-in synthetic text]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Formats to measure, separated by commas [default: all]
    #[arg(long, value_parser = formats::parser(), ignore_case = true, value_delimiter = ',')]
    format: Vec<Format>,
    /// Roughly how long to run
    #[arg(long, default_value = "10", value_parser = parse_seconds)]
    seconds: Duration,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(args: &CompArgs) -> Result<()> {
    args.engine.run(|engines| {
        let sample =
            if args.files.is_empty() { Sample::synthetic() } else { Sample::read(&args.files)? };
        let formats = if args.format.is_empty() { &FORMATS[..] } else { &args.format };
        let time = args.seconds.div_f64((formats.len() * TIMINGS_PER_FORMAT) as f64);
        let measured = formats
            .iter()
            .map(|&format| measure_format(&engines.codec(format).build()?, &sample.bytes, time));
        args.output.print(&Report {
            formats: measured.collect::<Result<_>>()?,
            threads: engines.engine.threads(),
            data_bytes: sample.bytes.len(),
            data: sample.label,
        })
    })
}

fn measure_format(codec: &Codec, data: &[u8], time: Duration) -> Result<FormatReport> {
    let blocks = BLOCK_SIZES.iter().map(|&size| measure::blocks(codec, data, size, time));
    Ok(FormatReport {
        format: codec.format().name(),
        level: codec.level(),
        blocks: blocks.collect::<Result<_>>()?,
        stream: measure::stream(codec, data, time)?,
    })
}
