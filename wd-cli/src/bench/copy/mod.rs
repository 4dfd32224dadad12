//! `wd bench copy`.

mod data;
mod measure;
mod receiver;
mod report;
mod sender;

use std::time::Duration;

use clap::{Args, ValueEnum};
use data::Buffers;
pub use receiver::ReceiverArgs;
use report::Report;
use sender::Sender;

use super::{output::OutputArgs, parse_seconds, peer::EncryptionArgs};
use crate::{
    files::parse_size,
    problem::{Problem, Result},
};

const OVERLAP_CHUNKS: u32 = 32;

#[derive(Debug, Args)]
pub struct CopyArgs {
    /// What carries the bytes
    #[arg(long, default_value = "shm", ignore_case = true)]
    link: Link,
    /// The length of each copy; K, M and G are powers of 1024
    #[arg(long, value_name = "BYTES", default_value = "64M", value_parser = parse_length)]
    size: usize,
    /// The length of a chunk on shm and tcp, from 4K to 64M
    #[arg(long, value_name = "BYTES", default_value = "2M", value_parser = parse_length)]
    chunk_size: usize,
    /// Send 32 chunks, and also measure how well a slow consumer overlaps with them
    #[arg(long, conflicts_with = "size")]
    overlap: bool,
    /// Give each chunk a checksum, on shm and tcp
    #[arg(long)]
    checksums: bool,
    /// Also pull the bytes as this many pages in random order, beside one contiguous pull
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=65536))]
    pages: Option<u32>,
    /// Roughly how long to run
    #[arg(long, default_value = "3", value_parser = parse_seconds)]
    seconds: Duration,
    #[command(flatten)]
    encryption: EncryptionArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Link {
    /// Within this process
    Local,
    /// To a peer process, over shared memory
    Shm,
    /// To a peer process, over loopback
    Tcp,
}

pub fn run(args: &CopyArgs) -> Result<()> {
    args.output.print(&match args.link {
        Link::Local => within_process(args)?,
        Link::Shm => between_processes(args, "shm")?,
        Link::Tcp => between_processes(args, "tcp")?,
    })
}

fn within_process(args: &CopyArgs) -> Result<Report> {
    let options =
        [("overlap", args.overlap), ("checksums", args.checksums), ("pages", args.pages.is_some())];
    if let Some((option, _)) = options.into_iter().find(|&(_, is_given)| is_given) {
        return Err(Problem::Error(format!("--{option} needs --link shm or --link tcp")));
    }
    data::check_memory(2, args.size)?;
    let rates = measure::local(&mut Buffers::new(args.size)?, args.seconds)?;
    Ok(Report { link: "local", size_bytes: args.size, rates, transfer: None })
}

fn between_processes(args: &CopyArgs, link: &'static str) -> Result<Report> {
    let network = args.encryption.network().chunk_size(args.chunk_size).build()?;
    let size = if args.overlap { OVERLAP_CHUNKS as usize * args.chunk_size } else { args.size };
    data::check_memory(4, size)?;
    let mut buffers = Buffers::new(size)?;
    let mut sender =
        Sender::start(&network, link, args.encryption, buffers.source(), args.checksums)?;
    let quarter = args.seconds / 4;
    let rate_time = if args.overlap || args.pages.is_some() { quarter } else { 3 * quarter };
    let rates = measure::link(&mut sender, &mut buffers, rate_time)?;
    let transfer = report::Transfer {
        chunk_bytes: args.chunk_size,
        encrypted: args.encryption.encrypts(link),
        checksums: args.checksums,
        scattered: args
            .pages
            .map(|pages| measure::scattered(&mut sender, pages, 2 * quarter))
            .transpose()?,
        overlap: args.overlap.then(|| measure::overlap(&mut sender, 2 * quarter)).transpose()?,
        waiting_cpu_percent: 100.0 * sender.waiting_cpu_share(quarter)?,
    };
    Ok(Report { link, size_bytes: size, rates, transfer: Some(transfer) })
}

fn parse_length(text: &str) -> std::result::Result<usize, &'static str> {
    match parse_size(text)? {
        0 => Err("expected at least 1 byte"),
        length => length.try_into().map_err(|_| "it does not fit in memory"),
    }
}
