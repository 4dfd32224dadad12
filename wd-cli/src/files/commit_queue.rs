//! Defers the removal of each source until its output has been synced, so that many files share one
//! sync. Messages are queued too, to keep their order.

use std::{
    fs::File,
    io::{self, ErrorKind, Write},
    mem,
};

use nix::{
    errno::Errno,
    sys::stat::fstat,
    unistd::{fsync, syncfs},
};

use super::{location::FileLocation, progress::Progress, source::Source};
use crate::{
    problem::{OrCannot, Problem, Result, Status},
    stdio,
};

const MAX_ENTRIES: usize = 4096;
/// The most disk space that sources awaiting removal may hold.
pub const MAX_BYTES: u64 = 32 << 20;

pub struct CommitQueue<'a> {
    status: &'a mut Status,
    progress: &'a Progress,
    is_quiet: bool,
    entries: Vec<QueuedAction>,
    /// The first few outputs, and the first one on each file system, with their devices.
    outputs: Vec<(libc::dev_t, File, FileLocation)>,
    max_outputs: usize,
    replacements: usize,
    bytes: u64,
}

/// A writer that, when the disk is full, removes the sources awaiting removal and retries.
pub struct RetryingWriter<'a, 'b> {
    pub file: &'a File,
    pub commit_queue: &'a mut CommitQueue<'b>,
}

enum QueuedAction {
    Problem(Problem),
    VerboseLine(String),
    Replacement { source: Box<Source>, target: FileLocation, verbose_line: Option<String> },
}

impl<'a> CommitQueue<'a> {
    pub fn new(
        status: &'a mut Status,
        progress: &'a Progress,
        is_quiet: bool,
        max_outputs: usize,
    ) -> Self {
        let (entries, outputs, replacements, bytes) = Default::default();
        Self { status, progress, is_quiet, entries, outputs, max_outputs, replacements, bytes }
    }

    /// Up to this many files are synced one by one. For more, syncing their file system is cheaper.
    fn max_single_syncs(&self) -> usize {
        (self.max_outputs / 2).max(1)
    }

    /// Runs `attempt`. If the disk is full and sources await removal, commits them and runs it once
    /// more.
    pub fn retry_if_disk_full<T>(
        &mut self,
        mut attempt: impl FnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        match attempt() {
            Err(error)
                if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
                    && self.replacements > 0 =>
            {
                self.commit_all();
                attempt()
            }
            result => result,
        }
    }

    pub fn has_lost_stdout(&self) -> bool {
        *self.status == Status::ClosedPipe
    }

    pub fn record(&mut self, result: Result<()>) {
        if let Err(problem) = result {
            let is_urgent =
                matches!(problem, Problem::Error(_) | Problem::BadData(_) | Problem::ClosedPipe);
            self.push(QueuedAction::Problem(problem));
            if is_urgent {
                self.commit_all();
            }
        }
    }

    /// A line of `-v`.
    pub fn verbose_line(&mut self, line: String) {
        self.push(QueuedAction::VerboseLine(line));
    }

    /// Removes `source` once `output`, at `target`, would survive a power cut.
    pub fn replace(
        &mut self,
        source: Source,
        output: File,
        target: FileLocation,
        verbose_line: Option<String>,
    ) -> Result<()> {
        let device = fstat(&output).or_cannot("inspect", &target.display_path)?.st_dev;
        if self.replacements < self.max_single_syncs()
            || self.outputs.iter().all(|(known, ..)| *known != device)
        {
            self.outputs.push((device, output, target.clone()));
        } else {
            close(output, &target)?;
        }
        self.replacements += 1;
        self.bytes += source.size().unwrap_or(0);
        self.push(QueuedAction::Replacement { source: Box::new(source), target, verbose_line });
        Ok(())
    }

    /// Commits now if `bytes` more would exceed [`MAX_BYTES`], so that finished files do not wait
    /// for a large one.
    pub fn make_room(&mut self, bytes: u64) {
        if self.bytes.saturating_add(bytes) > MAX_BYTES {
            self.commit_all();
        }
    }

    fn push(&mut self, entry: QueuedAction) {
        self.entries.push(entry);
        if self.replacements == 0
            || self.entries.len() >= MAX_ENTRIES
            || self.outputs.len() > self.max_outputs
        {
            self.commit_all();
        }
        self.make_room(0);
    }

    pub fn commit_all(&mut self) {
        let synced = self.sync();
        (self.replacements, self.bytes) = (0, 0);
        for entry in mem::take(&mut self.entries) {
            match entry {
                QueuedAction::Problem(problem) => self.report(problem),
                QueuedAction::VerboseLine(line) => self.print(&line),
                QueuedAction::Replacement { source, target, verbose_line } => {
                    // Remove an output that could not be synced, because it may be incomplete.
                    let synced = synced.inspect_err(|_| _ = target.remove());
                    match synced
                        .or_cannot("sync", &target.display_path)
                        .and_then(|()| source.remove())
                    {
                        Ok(()) => verbose_line.iter().for_each(|line| self.print(line)),
                        Err(problem) => self.report(problem),
                    }
                }
            }
        }
    }

    fn sync(&mut self) -> nix::Result<()> {
        let mut outputs = mem::take(&mut self.outputs);
        if self.replacements > self.max_single_syncs() {
            outputs.sort_by_key(|(device, ..)| *device);
            outputs.dedup_by_key(|(device, ..)| *device);
            return outputs.iter().try_for_each(|(_, file, _)| syncfs(file));
        }
        outputs.iter().try_for_each(|(_, file, _)| fsync(file))?;
        outputs.dedup_by(|(.., one), (.., other)| {
            one.display_path.parent() == other.display_path.parent()
        });
        outputs.iter().try_for_each(|(_, file, location)| sync_name(file, location))
    }

    fn print(&self, line: &str) {
        self.progress.suspend(|| stdio::print_on_stderr(line));
    }

    fn report(&mut self, problem: Problem) {
        match problem {
            Problem::Notice(_) if self.is_quiet => {}
            Problem::Warning(_) if self.is_quiet => {
                *self.status = Status::Warning.max(*self.status)
            }
            problem => self.progress.suspend(|| self.status.record(Err(problem))),
        }
    }
}

impl Write for RetryingWriter<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.commit_queue.retry_if_disk_full(|| self.file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Closes `output` and checks the result: a network file system may report a full disk only now.
pub fn close(output: File, target: &FileLocation) -> Result<()> {
    nix::unistd::close(output)
        .inspect_err(|_| _ = target.remove())
        .or_cannot("write", &target.display_path)
}

/// Makes the directory entry of `file`, which is at `location`, durable.
pub fn sync_name(file: &File, location: &FileLocation) -> nix::Result<()> {
    match location.open_parent().and_then(fsync) {
        // Some network file systems have no such call, and commit each name instead.
        Err(Errno::EINVAL) => Ok(()),
        // A write-only directory cannot be opened, and descriptors may have run out. Sync the whole
        // file system instead.
        Err(Errno::EACCES | Errno::EMFILE | Errno::ENFILE) => syncfs(file),
        synced => synced,
    }
}
