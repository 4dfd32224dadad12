//! `wd completions` and `wd man`, both generated from the clap definition.

use std::io;

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::{
    cli,
    problem::{OrCannot, Result},
    stdio,
};

const EXIT_STATUS: &str =
    ".SH \"EXIT STATUS\"\n0 on success, 1 after an error, 2 after a warning.\n";

pub fn print_completions(shell: Shell) -> Result<()> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli::clap_command(), "wd", &mut script);
    stdio::print(&String::from_utf8_lossy(&script))
}

pub fn print_man_page() -> Result<()> {
    let mut clap_command = cli::clap_command().disable_help_subcommand(true);
    clap_command.build();
    stdio::print(&page(&clap_command).or_cannot("render", "the man page")?)
}

/// One page for all subcommands.
fn page(clap_command: &Command) -> io::Result<String> {
    let (man, mut roff) = (Man::new(clap_command.clone()), Vec::new());
    man.render_title(&mut roff)?;
    man.render_name_section(&mut roff)?;
    man.render_synopsis_section(&mut roff)?;
    man.render_options_section(&mut roff)?;
    let mut page = String::from_utf8_lossy(&roff).into_owned();
    add_subcommands(clap_command, &mut page)?;
    Ok(page + EXIT_STATUS)
}

fn add_subcommands(parent: &Command, page: &mut String) -> io::Result<()> {
    for command in parent.get_subcommands() {
        let (man, mut roff) = (Man::new(command.clone()), Vec::new());
        man.render_synopsis_section(&mut roff)?;
        man.render_description_section(&mut roff)?;
        man.render_options_section(&mut roff)?;
        let title = command.get_bin_name().unwrap_or(command.get_name()).to_uppercase();
        *page += &format!(".SH \"{title}\"\n");
        for line in String::from_utf8_lossy(&roff).lines() {
            *page += if line.starts_with(".SH") { ".PP" } else { line };
            page.push('\n');
        }
        add_subcommands(command, page)?;
    }
    Ok(())
}
