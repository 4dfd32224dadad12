//! `wd bench`: measurements of this machine.

mod comp;
mod copy;
mod output;
mod peer;
mod rpc;
mod sample;
mod sched;

use std::time::Duration;

use clap::Subcommand;

use crate::problem::Result;

#[derive(Debug, Subcommand)]
pub enum Bench {
    /// Measure compression: sync calls, an async channel and whole streams
    Comp(comp::CompArgs),
    /// Measure the scheduler on simulated devices: policies, priorities and the cost of a choice
    Sched(sched::SchedArgs),
    /// Measure copies beside memcpy: in memory, over shared memory or over TCP
    Copy(copy::CopyArgs),
    #[command(hide = true)]
    CopyReceiver(copy::ReceiverArgs),
    /// Measure and check remote calls, over shared memory or over TCP
    Rpc(rpc::RpcArgs),
    #[command(hide = true)]
    RpcEcho(rpc::EchoServerArgs),
    #[command(hide = true)]
    RpcModel(rpc::ModelServerArgs),
}

impl Bench {
    pub fn run(&self) -> Result<()> {
        match self {
            Self::Comp(args) => comp::run(args),
            Self::Sched(args) => sched::run(args),
            Self::Copy(args) => copy::run(args),
            Self::CopyReceiver(args) => args.run(),
            Self::Rpc(args) => rpc::run(args),
            Self::RpcEcho(args) => args.run(),
            Self::RpcModel(args) => args.run(),
        }
    }
}

fn parse_seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.filter(|time| !time.is_zero()).ok_or("expected a number above 0")
}
