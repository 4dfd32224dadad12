//! `wd bench rpc`.

mod echo;
mod servers;

use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
pub use echo::ServerArgs as EchoServerArgs;
pub use servers::ServerArgs as ModelServerArgs;

use super::{output::OutputArgs, parse_seconds, peer::EncryptionArgs};
use crate::problem::Result;

#[derive(Debug, Args)]
pub struct RpcArgs {
    /// What carries the calls
    #[arg(long, default_value = "shm", ignore_case = true)]
    link: Link,
    /// How many calls are under way at once, up to 256
    #[arg(long, value_name = "N", default_value = "1", value_parser = value_parser!(u16).range(1..=256))]
    inflight: u16,
    /// Compress on this many servers with simulated devices, in place of the echo
    #[arg(long, value_name = "N", conflicts_with = "inflight", value_parser = value_parser!(u8).range(1..=16))]
    servers: Option<u8>,
    /// Roughly how long to run
    #[arg(long, default_value = "2", value_parser = parse_seconds)]
    seconds: Duration,
    #[command(flatten)]
    encryption: EncryptionArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Link {
    /// Shared memory
    Shm,
    /// Loopback
    Tcp,
}

pub fn run(args: &RpcArgs) -> Result<()> {
    let link = match args.link {
        Link::Shm => "shm",
        Link::Tcp => "tcp",
    };
    match args.servers {
        Some(count) => {
            args.output.print(&servers::measure(link, args.encryption, count, args.seconds)?)
        }
        None => {
            args.output.print(&echo::measure(link, args.encryption, args.inflight, args.seconds)?)
        }
    }
}
