//! Work that puts an output file beside each source.

use std::{
    fs::File,
    io::{self, Cursor, Read, Seek, Write},
    sync::Arc,
};

use memchr::memmem;
use nix::{errno::Errno, unistd::fsync};
use wd_comp::{Format, GzipHeader, Request, Summary};

use super::{
    Job,
    batch::{Coded, MakeRequest, SMALL},
    coder::{Outcome, Output},
    destination::{Destination, already_exists, cannot_publish},
    input::{Content, Input, header_of},
    ledger::{self, Insistent},
    place::{Place, is_same_file},
    source::Source,
    terminal,
};
use crate::problem::{OrCannot, Problem, Result, printable};

/// What each BGZF block has in its header.
const BGZF_FIELD: &[u8] = b"BC\x02\0";
/// The most that the paths of unsettled work may add up to.
const MAX_PATH_BYTES: usize = 1 << 20;

pub struct Task {
    source: Source,
    target: Place,
    header: Option<GzipHeader>,
}

/// What the places of unsettled work hold.
#[derive(Default)]
pub struct Holdings {
    last: Option<Arc<File>>,
    count: usize,
    path_bytes: usize,
}

impl Holdings {
    /// Returns whether they now hold too much.
    fn add(&mut self, place: &Place, max_folders: usize) -> bool {
        if self.last.as_ref().map(Arc::as_ptr) != place.folder.as_ref().map(Arc::as_ptr) {
            (self.last, self.count) = (place.folder.clone(), self.count + 1);
        }
        self.path_bytes += place.shown.as_os_str().len();
        self.path_bytes > MAX_PATH_BYTES || self.count > max_folders
    }
}

impl Job<'_> {
    pub(super) fn write_to_file(&mut self, source: Source, mut file: File) -> Result<()> {
        let (args, shown) = (self.args, &source.place.shown);
        if !args.keep && self.coder.is_dictionary(&source.stat) {
            return Err(Problem::warning(shown, "is the dictionary; unchanged"));
        }
        let size = source.size().unwrap_or(u64::MAX);
        let is_small = self.uses_batch && size <= SMALL && !(args.compresses() && args.is_bgzf());
        let needs_header = !args.compresses() && (args.name || args.verbose);
        let mut head = Vec::new();
        if is_small || needs_header {
            head.reserve_exact(size.min(SMALL) as usize + 1);
            (&file).take(SMALL + 1).read_to_end(&mut head).or_cannot("read", shown)?;
        }
        // A file may be longer than it says. One that is changing is told of by the stream path.
        let is_small = is_small && head.len() as u64 <= SMALL && !source.has_changed(&file);
        if !is_small && !head.is_empty() {
            file.rewind().or_cannot("read", shown)?;
        }
        let task = if args.compresses() {
            let target = source.place.sibling(self.names.packed(&source.place.name));
            Task { header: self.coder.header_for(&source, true), source, target }
        } else {
            let header = needs_header.then(|| header_of(&head)).flatten();
            Task { target: self.plain_place(&source, header.as_ref()), source, header }
        };
        if args.has_many_files() {
            self.claim(&task);
        }
        if !is_small {
            self.advance_batch(true);
            self.ledger.make_room(size);
            return self.stream(task, Content::File(file));
        }
        self.progress.meter(&task.source.place.shown, Some(size)).show(size);
        match self.room_for(&task.source, &head) {
            Some(room) => self.batch.push(Ok(task), head.into(), room),
            None => self.batch.push_idle(Ok(task), head.into()),
        }
        self.advance_batch(false);
        Ok(())
    }

    /// Of the compressed formats, only gzip always hints at its decoded size.
    fn room_for(&self, source: &Source, bytes: &[u8]) -> Option<usize> {
        if self.args.compresses() {
            return Some(self.batch.bound(bytes.len()));
        }
        let format = self.coder.stated_format(source).or(Format::detect(bytes));
        let hint = u64::from(u32::from_le_bytes(*bytes.last_chunk()?));
        let limit = self.args.max_output.map_or(SMALL, |limit| limit.min(SMALL));
        // Only the stream path looks for BGZF's end marker.
        (format == Some(Format::Gzip) && hint <= limit && memmem::find(bytes, BGZF_FIELD).is_none())
            .then_some(hint as usize)
    }

    fn claim(&mut self, task: &Task) {
        self.wait_for(&task.target);
        if self.holdings.add(&task.target, self.allowance.folders) {
            self.settle();
        }
        self.claimed.extend([task.source.place.shown.clone(), task.target.shown.clone()]);
    }

    /// Lets earlier work on `place` take effect, as if files were done one by one.
    pub(super) fn wait_for(&mut self, place: &Place) {
        if self.claimed.contains(&place.shown) {
            self.settle();
        }
    }

    /// Completes all work begun so far.
    pub(super) fn settle(&mut self) {
        self.advance_batch(true);
        self.ledger.settle();
        self.claimed.clear();
        self.holdings = Holdings::default();
    }

    pub(super) fn advance_batch(&mut self, is_last: bool) {
        let make_request: MakeRequest =
            if self.args.compresses() { Request::compress } else { Request::decompress };
        for _ in 0..self.batch.start(is_last, make_request) {
            let Some((task, coded)) = self.batch.pop() else { break };
            let result = task.and_then(|task| self.store(task, coded));
            self.ledger.record(result);
        }
    }

    fn store(&mut self, task: Task, coded: Coded) -> Result<()> {
        let Some(dst) = coded.dst else {
            return self.stream(task, Content::Memory(Cursor::new(coded.src)));
        };
        let header = task.header.as_ref().filter(|_| self.args.compresses());
        let named = header.map(|header| header.replace_in(&dst)).transpose()?;
        let bytes = named.as_deref().unwrap_or(&dst);
        let (destination, overwrite) = self.create(&task)?;
        let written =
            Insistent { file: &destination.file, ledger: &mut self.ledger }.write_all(bytes);
        written.map_err(|error| Problem::cannot_write(&task.target.shown, &error))?;
        let mut summary = Summary::default();
        (summary.bytes_in, summary.bytes_out) = (coded.src.len() as u64, bytes.len() as u64);
        self.finish(task, destination, overwrite, Outcome { summary, doubt: None })
    }

    fn stream(&mut self, task: Task, content: Content) -> Result<()> {
        let (destination, overwrite) = self.create(&task)?;
        let mut input = Input::new(&task.source, content, self.progress);
        let mut file = Insistent { file: &destination.file, ledger: &mut self.ledger };
        let output = Output::new(&mut file, &task.target.shown);
        let outcome = self.coder.run(&task.source, &mut input, task.header.as_ref(), output)?;
        drop(input);
        self.finish(task, destination, overwrite, outcome)
    }

    /// Also tells whether the output may replace a file.
    fn create(&mut self, task: &Task) -> Result<(Destination, bool)> {
        let Task { source, target, .. } = task;
        let overwrite = match target.lstat() {
            Err(Errno::ENOENT) => self.args.force,
            Err(error) => return Err(error).or_cannot("create", &target.shown),
            Ok(stat) if is_same_file(&stat, &source.stat) && stat.st_nlink == 1 => {
                return Err(Problem::error(&target.shown, "is the input itself; not overwritten"));
            }
            Ok(stat) if self.coder.is_dictionary(&stat) => {
                return Err(Problem::error(&target.shown, "is the dictionary; not overwritten"));
            }
            Ok(_) if self.args.force || self.user_allows_overwriting(target) => true,
            Ok(_) => return Err(already_exists(target)),
        };
        let created = self.ledger.insist(|| Destination::create(target));
        Ok((created.or_cannot("create", &target.shown)?, overwrite))
    }

    fn user_allows_overwriting(&mut self, target: &Place) -> bool {
        terminal::is_ours(io::stdin()) && {
            self.ledger.settle();
            self.progress.aside(|| terminal::ask_to_overwrite(&target.shown))
        }
    }

    fn finish(
        &mut self,
        task: Task,
        mut destination: Destination,
        overwrite: bool,
        outcome: Outcome,
    ) -> Result<()> {
        let Task { source, target, header } = task;
        let header = header.as_ref();
        // Some file systems store no mode, so this is only a warning.
        let attributes =
            destination.copy_attributes(&source, self.stored_time(header)).map_err(|error| {
                Problem::warning(
                    &target.shown,
                    format_args!("cannot keep the mode and times: {error}"),
                )
            });
        let keeps = self.args.keep || outcome.doubt.is_some();
        // A file that shares no sync gets it before its name, which then vouches for it even after
        // a power cut.
        let most_shared = if self.args.has_many_files() { ledger::MAX_BYTES } else { SMALL };
        if !keeps && source.size() > Some(most_shared) {
            fsync(&destination.file).or_cannot("sync", &target.shown)?;
        }
        let published = self.ledger.insist(|| destination.publish(&target, overwrite));
        published.map_err(|error| cannot_publish(&target, error))?;
        let warning = self.check_outcome(&source, header, outcome, !self.args.keep).and(attributes);
        let remark = self.args.verbose.then(|| {
            let (from, to) = (printable(&source.place.shown), printable(&target.shown));
            let verb = if keeps { "created" } else { "replaced with" };
            format!("{from}:\t{} -- {verb} {to}\n", self.sizes(outcome.summary, header).ratio())
        });
        if keeps {
            ledger::close(destination.file, &target)?;
            remark.into_iter().for_each(|line| self.ledger.remark(line));
        } else {
            self.ledger.replace(source, destination.file, target, remark)?;
        }
        warning
    }
}
