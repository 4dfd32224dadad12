//! The servers that `wd ctl` talks to.

use std::path::{Path, PathBuf};

use clap::Args;
use wd_copy::{Key, NetworkBuilder};
use wd_remote::control::{Answers, Controller};
use wd_rpc::{Group, Node, Rank};

use super::report::{self, Answer};
use crate::{
    network::NetworkArgs,
    problem::{Problem, Result},
};

#[derive(Debug, Args)]
pub struct TargetArgs {
    /// An attach file, or servers' URIs, which are numbered from 0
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
        let (group, is_attached) = self.group()?;
        if group.ranks().is_empty() {
            return Err(Problem::Error(format!("group {} has no members", group.name())));
        }
        let key = self.control_key_file.as_ref().map(Key::from_file).transpose()?;
        let network = key.into_iter().fold(self.network.builder()?, NetworkBuilder::key).build()?;
        let node = Node::builder().network(&network).timeout(network.peer_timeout()).build()?;
        let mut controller = Controller::new(&node.context(0), &group);
        if !self.ranks.is_empty() {
            controller = controller.only(&self.ranks);
        }
        let answers = question(&controller)?;
        report::print(&group, is_attached, &answers, self.json)
    }

    /// The members, and whether they come from an attach file.
    fn group(&self) -> Result<(Group, bool)> {
        match (&self.group, &self.members[..]) {
            (Some(name), _) => Ok((attach(self.attach_dir.as_deref(), name)?, true)),
            (None, [file]) if !file.to_string_lossy().contains("://") => {
                Ok((Group::from_attach_file(file)?, true))
            }
            (None, uris) => {
                // No attached group can have this name, so no server checks its version.
                let group = Group::new("ctl/listed")?;
                for (rank, uri) in (0..).zip(uris) {
                    group.add(rank, &uri.to_string_lossy())?;
                }
                Ok((group, false))
            }
        }
    }
}

pub(super) fn attach(dir: Option<&Path>, name: &str) -> Result<Group> {
    Ok(Group::attach(dir.map_or_else(wd_rpc::attach_dir, Path::to_owned), name.trim())?)
}
