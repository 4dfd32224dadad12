//! `wd ctl`: inspects and steers a group of `wd serve` processes.

mod fault;
mod membership;
mod report;
mod target;

use clap::Subcommand;
use wd_remote::control::NamedPolicy;

pub use self::membership::MembershipArgs;
use self::{fault::FaultCommand, target::TargetArgs};
use crate::problem::Result;

#[derive(Debug, Subcommand)]
pub enum CtlCommand {
    /// List the members, with their hosts and process ids
    List(TargetArgs),
    /// List the group of the first server that answers, with who is alive, suspect or dead
    Members(TargetArgs),
    /// Gather what each member's engines have done
    Stats(TargetArgs),
    /// Switch each member's scheduling policy
    Policy {
        /// adaptive, throughput, numa-affine, round-robin, node:N, device:NAME or context:N
        name: NamedPolicy,
        #[command(flatten)]
        target: TargetArgs,
    },
    /// Inject faults into members that were started with --allow-faults
    #[command(subcommand)]
    Fault(FaultCommand),
}

impl CtlCommand {
    pub fn run(&self) -> Result<()> {
        match self {
            Self::List(target) => target.ask(|members| members.list()),
            Self::Members(target) => target.list_members(),
            Self::Stats(target) => target.ask(|members| members.stats()),
            Self::Policy { name, target } => target.ask(|members| members.set_policy(name)),
            Self::Fault(fault) => fault.run(),
        }
    }
}
