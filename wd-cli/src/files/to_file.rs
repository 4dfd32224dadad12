//! Work that puts an output file beside each source.

use std::{
    fs::File,
    io::{self, Cursor, Read, Seek, Write},
    os::fd::AsFd,
    sync::Arc,
};

use memchr::memmem;
use nix::{errno::Errno, unistd::fsync};
use wd_comp::{Format, GzipHeader, Request, Summary};

use super::{
    FileRun,
    batch::{Coded, MakeRequest, SMALL},
    coder::Outcome,
    commit_queue::{self, RetryingWriter},
    destination::{TempOutput, already_exists, cannot_publish},
    input::{Content, Input, header_of},
    location::{FileLocation, is_same_file},
    output::Output,
    source::Source,
    terminal,
};
use crate::problem::{OrCannot, Problem, Result, printable};

/// What each BGZF block has in its header.
const BGZF_FIELD: &[u8] = b"BC\x02\0";
/// The limit on the total length of the paths of uncommitted work.
const MAX_PATH_BYTES: usize = 1 << 20;

pub struct FileTask {
    source: Source,
    target: FileLocation,
    header: Option<GzipHeader>,
}

/// The open directories and path bytes that uncommitted work holds.
#[derive(Default)]
pub struct PendingUsage {
    last: Option<Arc<File>>,
    count: usize,
    path_bytes: usize,
}

impl PendingUsage {
    /// Counts `location`, and returns whether a limit is now exceeded.
    fn add(&mut self, location: &FileLocation, max_folders: usize) -> bool {
        if self.last.as_ref().map(Arc::as_ptr) != location.folder.as_ref().map(Arc::as_ptr) {
            (self.last, self.count) = (location.folder.clone(), self.count + 1);
        }
        self.path_bytes += location.display_path.as_os_str().len();
        self.path_bytes > MAX_PATH_BYTES || self.count > max_folders
    }
}

impl FileRun<'_> {
    pub(super) fn write_to_file(&mut self, source: Source, mut file: File) -> Result<()> {
        let (args, display_path) = (self.args, &source.location.display_path);
        if !args.keep && self.coder.is_dictionary(&source.stat) {
            return Err(Problem::warning(display_path, "is the dictionary; unchanged"));
        }
        let size = source.size().unwrap_or(u64::MAX);
        let is_small = self.uses_batch && size <= SMALL && !args.needs_stream();
        let needs_header = !args.compresses() && (args.name || args.time || args.verbose);
        let mut head = Vec::new();
        if is_small || needs_header {
            head.reserve_exact(size.min(SMALL) as usize + 1);
            (&file).take(SMALL + 1).read_to_end(&mut head).or_cannot("read", display_path)?;
        }
        // A file may be longer than its `st_size`. One that is changing goes to the stream path,
        // which reports that.
        let is_small = is_small && head.len() as u64 <= SMALL && !source.has_changed(&file);
        if !is_small && !head.is_empty() {
            file.rewind().or_cannot("read", display_path)?;
        }
        let task = if args.compresses() {
            let target = source.location.sibling(self.names.packed(&source.location.name));
            FileTask { header: self.coder.header_for(&source, true), source, target }
        } else {
            let header = needs_header.then(|| header_of(&head)).flatten();
            FileTask { target: self.plain_location(&source, header.as_ref()), source, header }
        };
        if args.has_many_files() {
            self.claim(&task);
        }
        if !is_small {
            self.advance_batch(true);
            self.commit_queue.make_room(size);
            return self.stream(task, Content::File(file));
        }
        self.progress.meter(&task.source.location.display_path, Some(size)).show(size);
        match self.output_capacity_for(&head) {
            Some(room) => self.batch.push(Ok(task), head.into(), room),
            None => self.batch.push_without_request(Ok(task), head.into()),
        }
        self.advance_batch(false);
        Ok(())
    }

    /// Of the compressed formats, only gzip always hints at its decoded size.
    fn output_capacity_for(&self, bytes: &[u8]) -> Option<usize> {
        if self.args.compresses() {
            return Some(self.batch.bound(bytes.len()));
        }
        let format = self.args.chosen_format().or(Format::detect(bytes));
        let hint = u64::from(u32::from_le_bytes(*bytes.last_chunk()?));
        let limit = self.args.max_output.map_or(SMALL, |limit| limit.min(SMALL));
        // Only the stream path looks for BGZF's end marker.
        (format == Some(Format::Gzip) && hint <= limit && memmem::find(bytes, BGZF_FIELD).is_none())
            .then_some(hint as usize)
    }

    fn claim(&mut self, task: &FileTask) {
        self.wait_for(&task.target);
        if self.pending_usage.add(&task.target, self.fd_budget.folders) {
            self.commit_all();
        }
        self.claimed
            .extend([task.source.location.display_path.clone(), task.target.display_path.clone()]);
    }

    /// Commits any earlier work on `location`, so that the result is as if files were done one by one.
    pub(super) fn wait_for(&mut self, location: &FileLocation) {
        if self.claimed.contains(&location.display_path) {
            self.commit_all();
        }
    }

    /// Completes all work begun so far.
    pub(super) fn commit_all(&mut self) {
        self.advance_batch(true);
        self.commit_queue.commit_all();
        self.claimed.clear();
        self.pending_usage = PendingUsage::default();
    }

    pub(super) fn advance_batch(&mut self, is_last: bool) {
        let make_request: MakeRequest =
            if self.args.compresses() { Request::compress } else { Request::decompress };
        for _ in 0..self.batch.start(is_last, make_request) {
            let Some((task, coded)) = self.batch.pop() else { break };
            let result = task.and_then(|task| self.store(task, coded));
            self.commit_queue.record(result);
        }
    }

    fn store(&mut self, task: FileTask, coded: Coded) -> Result<()> {
        let Some(dst) = coded.dst else {
            return self.stream(task, Content::Memory(Cursor::new(coded.src)));
        };
        let header = task.header.as_ref().filter(|_| self.args.compresses());
        let named = header.map(|header| header.replace_in(&dst)).transpose()?;
        let bytes = named.as_deref().unwrap_or(&dst);
        let (destination, overwrite) = self.create(&task)?;
        let written =
            RetryingWriter { file: &destination.file, commit_queue: &mut self.commit_queue }
                .write_all(bytes);
        written.map_err(|error| Problem::cannot_write(&task.target.display_path, &error))?;
        let mut summary = Summary::default();
        (summary.bytes_in, summary.bytes_out) = (coded.src.len() as u64, bytes.len() as u64);
        self.finish(task, destination, overwrite, Outcome { summary, keep_reason: None })
    }

    fn stream(&mut self, task: FileTask, content: Content) -> Result<()> {
        let (destination, overwrite) = self.create(&task)?;
        let mut input = Input::new(&task.source, content, self.progress);
        let mut file =
            RetryingWriter { file: &destination.file, commit_queue: &mut self.commit_queue };
        let output = Output::new(&mut file, &task.target.display_path)
            .with_holes_in(Some(destination.file.as_fd()));
        let outcome = self.coder.run(&task.source, &mut input, task.header.as_ref(), output)?;
        drop(input);
        self.finish(task, destination, overwrite, outcome)
    }

    /// Creates the temporary output. Also returns whether it may replace an existing file.
    fn create(&mut self, task: &FileTask) -> Result<(TempOutput, bool)> {
        let FileTask { source, target, .. } = task;
        let overwrite = match target.lstat() {
            Err(Errno::ENOENT) => self.args.force,
            Err(error) => return Err(error).or_cannot("create", &target.display_path),
            Ok(stat) if is_same_file(&stat, &source.stat) && stat.st_nlink == 1 => {
                return Err(Problem::error(
                    &target.display_path,
                    "is the input itself; not overwritten",
                ));
            }
            Ok(stat) if self.coder.is_dictionary(&stat) => {
                return Err(Problem::error(
                    &target.display_path,
                    "is the dictionary; not overwritten",
                ));
            }
            Ok(_) if self.args.force || self.user_allows_overwriting(target) => true,
            Ok(_) => return Err(already_exists(target)),
        };
        let created = self.commit_queue.retry_if_disk_full(|| TempOutput::create(target));
        Ok((created.or_cannot("create", &target.display_path)?, overwrite))
    }

    fn user_allows_overwriting(&mut self, target: &FileLocation) -> bool {
        terminal::is_foreground_tty(io::stdin()) && {
            self.commit_queue.commit_all();
            self.progress.suspend(|| terminal::ask_to_overwrite(&target.display_path))
        }
    }

    fn finish(
        &mut self,
        task: FileTask,
        mut destination: TempOutput,
        overwrite: bool,
        outcome: Outcome,
    ) -> Result<()> {
        let FileTask { source, target, header } = task;
        let header = header.as_ref();
        // Some file systems store no mode, so this is only a warning.
        let attributes =
            destination.copy_attributes(&source, self.stored_time(header)).map_err(|error| {
                Problem::warning(
                    &target.display_path,
                    format_args!("cannot keep the mode and times: {error}"),
                )
            });
        let keeps = self.args.keep || outcome.keep_reason.is_some();
        // A file too large to share a sync is synced before it is renamed, so that even after a
        // power cut a file with the final name is complete.
        let max_batched_size =
            if self.args.has_many_files() { commit_queue::MAX_BYTES } else { SMALL };
        if (keeps && self.args.synchronous) || (!keeps && source.size() > Some(max_batched_size)) {
            fsync(&destination.file).or_cannot("sync", &target.display_path)?;
        }
        let published =
            self.commit_queue.retry_if_disk_full(|| destination.publish(&target, overwrite));
        published.map_err(|error| cannot_publish(&target, error))?;
        let warning = self.check_outcome(&source, header, outcome, !self.args.keep).and(attributes);
        let verbose_line = self.args.verbose.then(|| {
            let (from, to) =
                (printable(&source.location.display_path), printable(&target.display_path));
            let verb = if keeps { "created" } else { "replaced with" };
            format!("{from}:\t{} -- {verb} {to}\n", self.sizes(outcome.summary, header).ratio())
        });
        if keeps {
            if self.args.synchronous {
                commit_queue::sync_name(&destination.file, &target)
                    .or_cannot("sync", &target.display_path)?;
            }
            commit_queue::close(destination.file, &target)?;
            verbose_line.into_iter().for_each(|line| self.commit_queue.verbose_line(line));
        } else {
            self.commit_queue.replace(source, destination.file, target, verbose_line)?;
        }
        warning
    }
}
