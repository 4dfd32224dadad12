//! The options of `wd serve` that concern its group and `wd ctl`.

use std::path::PathBuf;

use clap::Args;
use wd_remote::{Membership, Server, ServerBuilder, control::Control};
use wd_rpc::{Group, Network, Rank};

use super::target::attach;
use crate::{group_name, problem::Result};

#[derive(Debug, Args)]
pub struct MembershipArgs {
    /// Join the group of the server at this address; may be repeated, and one answer is enough
    #[arg(long, value_name = "URI")]
    join: Vec<String>,
    /// The address at which other members and clients reach it [default: where it listens]
    #[arg(long, value_name = "URI")]
    advertise: Option<String>,
    /// Be a member of this group, whose attach file must exist
    #[arg(long, value_name = "NAME", requires = "rank")]
    group: Option<String>,
    /// Its rank in that group
    #[arg(long, value_name = "N", requires = "group")]
    rank: Option<Rank>,
    /// The folder of attach files [default: $CRT_ATTACH_INFO_PATH, or /tmp]
    #[arg(long, value_name = "DIR", requires = "group")]
    attach_dir: Option<PathBuf>,
    /// Let peers inject faults with wd ctl fault; for tests only
    #[arg(long)]
    allow_faults: bool,
}

impl MembershipArgs {
    /// Builds the server, which calls its group's other members on `network`.
    pub fn build(&self, builder: ServerBuilder, network: &Network) -> Result<Server> {
        let group = self.group.as_ref().map(|name| attach(self.attach_dir.as_deref(), name));
        let ranked: Option<(Group, Rank)> = group.transpose()?.zip(self.rank);
        let (mut control, mut advertised) =
            (Control::new().allow_faults(self.allow_faults), self.advertise.clone());
        if let Some((group, rank)) = &ranked {
            control = control.member(group, *rank);
            advertised = advertised.or_else(|| Some(group.endpoint(*rank)?.uri().to_string()));
        }
        let membership = Membership::builder().network(network);
        let membership = advertised.iter().fold(membership, |it, uri| it.advertise(uri));
        let server = builder.control(control).membership(membership).build()?;
        if let Some((group, _)) = &ranked {
            server.membership().seek(group_name::uris(group))?;
        }
        if !self.join.is_empty() {
            let seeds = group_name::seeds(&self.join)?;
            server.membership().join(seeds.as_ref().unwrap_or(&self.join))?;
        }
        Ok(server)
    }
}
