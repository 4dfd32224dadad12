//! The options of `wd compress` and `wd decompress`.

use std::path::PathBuf;

use clap::Args;
use wd_comp::Format;

use crate::{engine::EngineArgs, formats};

#[derive(Debug, Args)]
pub struct FileArgs {
    /// With none, or with -, read stdin and write stdout
    #[arg(value_name = "FILE", default_value = "-", hide_default_value = true)]
    pub files: Vec<PathBuf>,
    /// Write to stdout and keep the files
    #[arg(short = 'c', long)]
    pub stdout: bool,
    /// Keep the files
    #[arg(short, long)]
    pub keep: bool,
    /// Overwrite output, accept links, and allow compressed data on a terminal
    #[arg(short, long)]
    pub force: bool,
    /// The format [default: gzip to compress, detected to decompress]
    #[arg(long, value_parser = formats::parser(), ignore_case = true)]
    pub format: Option<Format>,
    /// The level to compress at, also written -N, as in -1, -9 or -19
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub level: Option<i32>,
    #[command(flatten)]
    pub engine: EngineArgs,
}
