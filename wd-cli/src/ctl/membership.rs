//! The options of `wd serve` that concern `wd ctl`.

use std::path::PathBuf;

use clap::Args;
use wd_remote::control::Control;
use wd_rpc::Rank;

use super::target::attach;
use crate::problem::Result;

#[derive(Debug, Args)]
pub struct MembershipArgs {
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
    pub fn control(&self) -> Result<Control> {
        let control = Control::new().allow_faults(self.allow_faults);
        let Some((name, rank)) = self.group.as_ref().zip(self.rank) else { return Ok(control) };
        Ok(control.member(&attach(self.attach_dir.as_deref(), name)?, rank))
    }
}
