//! A progress bar, for work on a terminal that has lasted a second.

use std::{
    io::{self, IsTerminal},
    path::Path,
    sync::OnceLock,
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressStyle};

use super::terminal;
use crate::problem::printable;

const DELAY: Duration = Duration::from_secs(1);
const SIZED: &str =
    "[{bar:20}] {percent:>3}% {bytes}/{total_bytes} {bytes_per_sec} {eta} {wide_msg}";
const UNSIZED: &str = "{spinner} {bytes} {bytes_per_sec} {elapsed} {wide_msg}";

pub struct Progress {
    /// When the work began, if a bar is wanted.
    began: Option<Instant>,
    writes_stdout: bool,
    bar: OnceLock<Option<ProgressBar>>,
}

/// Shows how far one input has been read.
pub struct Meter<'a> {
    progress: &'a Progress,
    name: &'a Path,
    size: Option<u64>,
    is_shown: bool,
}

impl Progress {
    pub fn new(is_wanted: bool, writes_stdout: bool) -> Self {
        Self { began: is_wanted.then(Instant::now), writes_stdout, bar: OnceLock::new() }
    }

    pub fn meter<'a>(&'a self, name: &'a Path, size: Option<u64>) -> Meter<'a> {
        Meter { progress: self, name, size, is_shown: false }
    }

    /// Runs `print` with the bar off the screen.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        match self.bar.get() {
            Some(Some(bar)) => bar.suspend(print),
            _ => print(),
        }
    }

    fn bar(&self) -> Option<&ProgressBar> {
        self.began.filter(|began| began.elapsed() >= DELAY)?;
        let bar = self.bar.get_or_init(|| {
            let would_mix = self.writes_stdout && io::stdout().is_terminal();
            (terminal::is_foreground_tty(io::stderr()) && !would_mix).then(ProgressBar::no_length)
        });
        bar.as_ref()
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(Some(bar)) = self.bar.get() {
            bar.finish_and_clear();
        }
    }
}

impl Meter<'_> {
    pub fn show(&mut self, position: u64) {
        let Some(bar) = self.progress.bar() else { return };
        if self.is_shown {
            return bar.set_position(position);
        }
        self.is_shown = true;
        if let Ok(style) =
            ProgressStyle::with_template(if self.size.is_some() { SIZED } else { UNSIZED })
        {
            bar.set_style(style.progress_chars("=> "));
        }
        bar.update(|state| {
            state.set_len(self.size.unwrap_or(u64::MAX));
            state.set_pos(position);
        });
        bar.reset_eta();
        bar.set_message(printable(self.name));
    }
}
