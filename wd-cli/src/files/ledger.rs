//! Finished work that waits for a sync before its sources go, and the messages that queue behind it.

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

use super::{place::Place, progress::Progress, source::Source};
use crate::{
    problem::{OrCannot, Problem, Result, Status},
    stdio,
};

const MAX_ENTRIES: usize = 4096;
/// The most disk space that waiting sources hold.
pub const MAX_BYTES: u64 = 32 << 20;

pub struct Ledger<'a> {
    status: &'a mut Status,
    progress: &'a Progress,
    is_quiet: bool,
    entries: Vec<Entry>,
    /// The first few outputs, and the first one on each file system, with their devices.
    outputs: Vec<(libc::dev_t, File, Place)>,
    max_outputs: usize,
    replacements: usize,
    bytes: u64,
}

/// A file whose writes go on when the disk is full, if removing the waiting sources makes room.
pub struct Insistent<'a, 'b> {
    pub file: &'a File,
    pub ledger: &'a mut Ledger<'b>,
}

enum Entry {
    Problem(Problem),
    Remark(String),
    Replacement { source: Box<Source>, target: Place, remark: Option<String> },
}

impl<'a> Ledger<'a> {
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
    fn few(&self) -> usize {
        (self.max_outputs / 2).max(1)
    }

    /// Runs `attempt`, and once more if it lacked the disk space that waiting sources hold.
    pub fn insist<T>(&mut self, mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        match attempt() {
            Err(error)
                if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
                    && self.replacements > 0 =>
            {
                self.settle();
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
            let is_urgent = matches!(problem, Problem::Error(_) | Problem::ClosedPipe);
            self.push(Entry::Problem(problem));
            if is_urgent {
                self.settle();
            }
        }
    }

    /// A line of `-v`.
    pub fn remark(&mut self, line: String) {
        self.push(Entry::Remark(line));
    }

    /// Removes `source` once `output`, at `target`, would survive a power cut.
    pub fn replace(
        &mut self,
        source: Source,
        output: File,
        target: Place,
        remark: Option<String>,
    ) -> Result<()> {
        let device = fstat(&output).or_cannot("inspect", &target.shown)?.st_dev;
        if self.replacements < self.few() || self.outputs.iter().all(|(known, ..)| *known != device)
        {
            self.outputs.push((device, output, target.clone()));
        } else {
            close(output, &target)?;
        }
        self.replacements += 1;
        self.bytes += source.size().unwrap_or(0);
        self.push(Entry::Replacement { source: Box::new(source), target, remark });
        Ok(())
    }

    /// Settles first if `bytes` more would be too many, so that long work delays nothing.
    pub fn make_room(&mut self, bytes: u64) {
        if self.bytes.saturating_add(bytes) > MAX_BYTES {
            self.settle();
        }
    }

    fn push(&mut self, entry: Entry) {
        self.entries.push(entry);
        if self.replacements == 0
            || self.entries.len() >= MAX_ENTRIES
            || self.outputs.len() > self.max_outputs
        {
            self.settle();
        }
        self.make_room(0);
    }

    pub fn settle(&mut self) {
        let synced = self.sync();
        (self.replacements, self.bytes) = (0, 0);
        for entry in mem::take(&mut self.entries) {
            match entry {
                Entry::Problem(problem) => self.tell(problem),
                Entry::Remark(line) => self.print(&line),
                Entry::Replacement { source, target, remark } => {
                    // What could not be synced may not be whole.
                    let synced = synced.inspect_err(|_| _ = target.remove());
                    match synced.or_cannot("sync", &target.shown).and_then(|()| source.remove()) {
                        Ok(()) => remark.iter().for_each(|line| self.print(line)),
                        Err(problem) => self.tell(problem),
                    }
                }
            }
        }
    }

    fn sync(&mut self) -> nix::Result<()> {
        let mut outputs = mem::take(&mut self.outputs);
        if self.replacements > self.few() {
            outputs.sort_by_key(|(device, ..)| *device);
            outputs.dedup_by_key(|(device, ..)| *device);
            return outputs.iter().try_for_each(|(_, file, _)| syncfs(file));
        }
        outputs.iter().try_for_each(|(_, file, _)| fsync(file))?;
        outputs.dedup_by(|(.., one), (.., other)| one.shown.parent() == other.shown.parent());
        outputs.iter().try_for_each(|(_, file, place)| sync_name(file, place))
    }

    fn print(&self, line: &str) {
        self.progress.aside(|| stdio::print_on_stderr(line));
    }

    fn tell(&mut self, problem: Problem) {
        match problem {
            Problem::Notice(_) if self.is_quiet => {}
            Problem::Warning(_) if self.is_quiet => {
                *self.status = Status::Warning.max(*self.status)
            }
            problem => self.progress.aside(|| self.status.record(Err(problem))),
        }
    }
}

impl Write for Insistent<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.ledger.insist(|| self.file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A network file system may tell only now that the disk is full.
pub fn close(output: File, target: &Place) -> Result<()> {
    nix::unistd::close(output)
        .inspect_err(|_| _ = target.remove())
        .or_cannot("write", &target.shown)
}

/// Makes the name of `file`, which is at `place`, outlast a power cut.
pub fn sync_name(file: &File, place: &Place) -> nix::Result<()> {
    match place.open_parent().and_then(fsync) {
        // Some network file systems have no such call, and commit each name instead.
        Err(Errno::EINVAL) => Ok(()),
        // A drop box can be written but not opened, and opening takes a descriptor.
        Err(Errno::EACCES | Errno::EMFILE | Errno::ENFILE) => syncfs(file),
        synced => synced,
    }
}
