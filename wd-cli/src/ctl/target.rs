//! The servers that `wd ctl` talks to.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use clap::Args;
use wd_copy::{Key, NetworkBuilder};
use wd_remote::control::{Answers, Controller};
use wd_rpc::{Context, Endpoint, Group, Node, Rank};

use super::report::{self, Answer};
use crate::{
    group_name,
    network::NetworkArgs,
    problem::{Problem, Result},
};

#[derive(Debug, Args)]
pub struct TargetArgs {
    /// An attach file; servers' URIs, which are numbered from 0; or group:URI, for all live members of
    /// that server's group
    #[arg(value_name = "FILE|URI", required_unless_present = "group", conflicts_with = "group")]
    members: Vec<PathBuf>,
    /// The group whose attach file lists the members
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// The folder of attach files [default: $CRT_ATTACH_INFO_PATH, or /tmp]
    #[arg(long, value_name = "DIR", requires = "group")]
    attach_dir: Option<PathBuf>,
    /// Ask only these ranks
    #[arg(long = "rank", value_name = "N,...", value_delimiter = ',')]
    ranks: Vec<Rank>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// The servers' control key, which serves in place of --key-file
    #[arg(long, value_name = "FILE")]
    control_key_file: Option<PathBuf>,
    #[command(flatten)]
    network: NetworkArgs,
}

impl TargetArgs {
    /// Prints what the members answer. It is an error if any of them fails.
    pub fn ask<T: Answer>(
        &self,
        question: impl FnOnce(&Controller) -> wd_rpc::Result<Answers<T>>,
    ) -> Result<()> {
        let (context, timeout) = self.context()?;
        let (group, is_attached) = match self.seeds()? {
            Some(seeds) => {
                let (_, members) = context.members_from_any(&endpoints(&seeds)?, timeout)?;
                (listed(members.iter().filter(|it| it.is_live()).map(|it| &it.uri))?, false)
            }
            None => self.group()?,
        };
        let mut controller = Controller::new(&context, &group);
        if !self.ranks.is_empty() {
            controller = controller.only(&self.ranks);
        }
        let answers = question(&controller)?;
        report::print(&group, is_attached, &answers, self.json)
    }

    /// Prints the group as the first target that answers sees it.
    pub fn list_members(&self) -> Result<()> {
        let seeds = match self.seeds()? {
            Some(seeds) => self.of_ranks(&listed(seeds)?)?,
            None => self.of_ranks(&self.group()?.0)?,
        };
        let (context, timeout) = self.context()?;
        let (source, members) = context.members_from_any(&seeds, timeout)?;
        report::print_members(source.uri(), &members, self.json)
    }

    /// The members that `--rank` leaves.
    fn of_ranks(&self, group: &Group) -> Result<Vec<Endpoint>> {
        let ranks = if self.ranks.is_empty() { group.ranks() } else { self.ranks.clone() };
        let missing = |rank| Problem::Error(format!("rank {rank} is not a member"));
        ranks.into_iter().map(|rank| group.endpoint(rank).ok_or_else(|| missing(rank))).collect()
    }

    /// A context, and how long its calls may take.
    fn context(&self) -> Result<(Context, Duration)> {
        let key = self.control_key_file.as_ref().map(Key::from_file).transpose()?;
        let network = key.into_iter().fold(self.network.builder()?, NetworkBuilder::key).build()?;
        let node = Node::builder().network(&network).timeout(network.peer_timeout()).build()?;
        Ok((node.context(0), network.peer_timeout()))
    }

    fn seeds(&self) -> Result<Option<Vec<String>>> {
        group_name::seeds(&Vec::from_iter(self.members.iter().map(|it| it.to_string_lossy())))
    }

    /// The members, and whether they come from an attach file.
    fn group(&self) -> Result<(Group, bool)> {
        let (group, is_attached) = match (&self.group, &self.members[..]) {
            (Some(name), _) => (attach(self.attach_dir.as_deref(), name)?, true),
            (None, [file]) if !file.to_string_lossy().contains("://") => {
                (Group::from_attach_file(file)?, true)
            }
            (None, uris) => (listed(uris.iter().map(|uri| uri.display()))?, false),
        };
        if group.ranks().is_empty() {
            return Err(Problem::Error(format!("group {} has no members", group.name())));
        }
        Ok((group, is_attached))
    }
}

/// Numbers the servers from 0.
fn listed(uris: impl IntoIterator<Item = impl ToString>) -> Result<Group> {
    let group = Group::new("listed")?;
    for (rank, uri) in (0..).zip(uris) {
        group.add(rank, &uri.to_string())?;
    }
    Ok(group)
}

fn endpoints(uris: &[String]) -> wd_rpc::Result<Vec<Endpoint>> {
    uris.iter().map(|uri| Endpoint::new(uri)).collect()
}

pub(super) fn attach(dir: Option<&Path>, name: &str) -> Result<Group> {
    Ok(Group::attach(dir.map_or_else(wd_rpc::attach_dir, Path::to_owned), name.trim())?)
}
