//! `wd compress` and `wd decompress`: where each input comes from, and where its output goes.

pub mod acl;
mod args;
mod batch;
mod coder;
mod commit_queue;
mod descriptors;
mod destination;
mod dictionary;
mod input;
mod keep_reason;
mod kind;
mod listing;
mod local_time;
mod location;
mod lzw;
mod messages;
mod names;
mod output;
mod parse;
mod passthrough;
mod pipe;
mod progress;
mod signals;
mod source;
mod terminal;
mod to_file;
mod to_named;
mod to_stream;
mod walk;
mod zip;

use std::{
    collections::HashSet,
    io::{self, Seek},
    path::{Path, PathBuf},
};

pub use args::{FileArgs, parse_size};
use batch::Batch;
use coder::{Coder, Outcome};
use commit_queue::CommitQueue;
pub use commit_queue::sync_name;
use descriptors::FdBudget;
pub use destination::{TempOutput, cannot_publish, mode_for_another_group};
use input::Content;
use listing::Listing;
pub use location::{FileLocation, has_changed, has_type};
use names::Names;
use nix::{errno::Errno, sys::stat::fstat, unistd::fdatasync};
pub use parse::parse;
pub use progress::Progress;
use source::Source;
use to_file::FileTask;
use walk::Walk;
use wd_comp::{Buffer, Format, GzipHeader, Summary};

use crate::{
    engine::Defaults,
    problem::{OrCannot, Problem, Result, Status},
    stdio::{self, STDOUT},
};

/// No format splits this little input among threads.
const ONE_THREAD_SIZE: libc::off_t = 32 << 10;

/// Works through the files. Each one's problem goes to `status`, and does not stop the others.
pub fn run(args: &FileArgs, status: &mut Status) -> Result<()> {
    let names = Names::new(args)?;
    let defaults = Defaults {
        threads: args
            .zstd_threads
            .filter(|&threads| threads > 0)
            .or_else(|| is_one_small_file(args).then_some(1)),
        is_reproducible: args.compresses() && (args.no_name || args.rsyncable),
    };
    args.engine.run_with_defaults(defaults, |engines| {
        let writes_stdout =
            args.stdout || (args.output.is_none() && args.files.iter().any(|path| is_stdin(path)));
        let progress = Progress::new(!args.quiet, writes_stdout && !args.test && !args.list);
        let coder = Coder::new(args, names, engines)?;
        check_concatenation(args)?;
        let fd_budget = if args.has_many_files() { FdBudget::measure() } else { FdBudget::MIN };
        let mut job = FileRun {
            fd_budget,
            uses_batch: fd_budget.outputs > 0 && batch::fits_in_memory(),
            args,
            names,
            progress: &progress,
            batch: Batch::new(coder.codec(args.default_format())?),
            coder,
            commit_queue: CommitQueue::new(status, &progress, args.quiet, fd_budget.outputs),
            listing: Listing::default(),
            claimed: HashSet::new(),
            pending_usage: Default::default(),
        };
        args.files.iter().for_each(|path| job.process_argument(path));
        job.commit_all();
        if args.synchronous && writes_stdout {
            match fdatasync(io::stdout()) {
                // Pipes, sockets and terminals have nothing to sync.
                Err(Errno::EINVAL | Errno::EROFS) => {}
                synced => synced.or_cannot("sync", STDOUT)?,
            }
        }
        job.listing.totals(args).map_or(Ok(()), |line| progress.suspend(|| stdio::print(&line)))
    })
}

struct FileRun<'a> {
    args: &'a FileArgs,
    names: Names<'a>,
    progress: &'a Progress,
    coder: Coder<'a>,
    fd_budget: FdBudget,
    uses_batch: bool,
    /// Small files in flight, interleaved in order with the problems of other files.
    batch: Batch<Result<FileTask>>,
    commit_queue: CommitQueue<'a>,
    listing: Listing,
    /// Files that uncommitted work may still create or remove.
    claimed: HashSet<PathBuf>,

    pending_usage: to_file::PendingUsage,
}

impl FileRun<'_> {
    fn process_argument(&mut self, path: &Path) {
        let (mut walk, mut next) =
            (Walk::new(self.fd_budget.levels), Some(FileLocation::named(path)));
        while let Some(location) = next.filter(|_| !self.commit_queue.has_lost_stdout()) {
            let result = if location.folder.is_none() && is_stdin(path) {
                self.process_stdin()
            } else {
                self.process(location, &mut walk)
            };
            self.record(result);
            next = walk.next_entry().unwrap_or_else(|problem| {
                self.record(Err(problem));
                None
            });
        }
    }

    /// Reports a problem, after the results of the files before it.
    fn record(&mut self, result: Result<()>) {
        match result {
            Err(problem) if !self.batch.is_empty() => {
                self.batch.push_without_request(Err(problem), Buffer::default());
                self.advance_batch(false);
            }
            result => self.commit_queue.record(result),
        }
    }

    fn process_stdin(&mut self) -> Result<()> {
        self.commit_all();
        if !(self.args.force
            || self.args.list
            || (self.args.compresses() && self.args.output.is_some()))
        {
            terminal::refuse_compressed_data(self.args.compresses())?;
        }
        let (source, mut file) = Source::stdin()?;
        let is_seekable = source.size().is_some() && file.stream_position().is_ok_and(|at| at == 0);
        let content =
            if is_seekable { Content::File(file) } else { Content::Stream(pipe::Pipe::new(file)) };
        self.write_to_stream(&source, content, false)
    }

    fn process(&mut self, location: FileLocation, walk: &mut Walk) -> Result<()> {
        self.wait_for(&location);
        let (source, file) = Source::open(location, self.args, self.names)?;
        if self.args.recursive && source.is_directory() {
            return walk.enter(source, file);
        }
        source.check(self.args)?;
        if !self.accepts_name(&source.location)? {
            Ok(())
        } else if self.args.writes_files() {
            self.write_to_file(source, file)
        } else {
            let is_seekable = source.size().is_some();
            let content = if is_seekable {
                Content::File(file)
            } else {
                Content::Stream(pipe::Pipe::new(file))
            };
            self.write_to_stream(&source, content, true)
        }
    }

    /// A file with the wrong suffix is skipped. Under `-r` that is common, so it is reported only
    /// with `-v`.
    fn accepts_name(&self, location: &FileLocation) -> Result<bool> {
        let (args, suffix) = (self.args, self.names.suffix_of(&location.name));
        let needs_suffix = args.writes_files() || (args.recursive && (args.test || args.list));
        let problem = match suffix {
            None if !args.compresses() && needs_suffix => {
                Problem::warning(&location.display_path, "unknown suffix; ignored")
            }
            Some(suffix)
                if args.compresses()
                    && needs_suffix
                    && !args.force
                    && suffix.format == args.default_format() =>
            {
                let cause =
                    format!("already has the {} suffix; unchanged", suffix.packed.escape_ascii());
                Problem::notice(&location.display_path, cause)
            }
            _ => return Ok(true),
        };
        if args.verbose || !(args.recursive || args.quiet) { Err(problem) } else { Ok(false) }
    }

    /// Warnings about work that succeeded.
    fn check_outcome(
        &self,
        source: &Source,
        header: Option<&GzipHeader>,
        outcome: Outcome,
        would_remove: bool,
    ) -> Result<()> {
        let (args, display_path) = (self.args, &source.location.display_path);
        if let Some(keep_reason) = outcome.keep_reason {
            keep_reason.check(display_path, would_remove)?;
        }
        let has_no_time = !args.no_time && header.is_some_and(|header| header.mtime == 0);
        if args.compresses() && has_no_time && source.size().is_some() {
            return Err(Problem::warning(
                display_path,
                "file timestamp out of range for gzip format",
            ));
        }
        Ok(())
    }

    fn sizes(&self, summary: Summary, header: Option<&GzipHeader>) -> listing::Sizes {
        if self.args.compresses() {
            listing::Sizes::new(summary.bytes_out, summary.bytes_in, header)
        } else {
            listing::Sizes::new(summary.bytes_in, summary.bytes_out, header)
        }
    }

    /// Where `source` decompresses to.
    fn plain_location(&self, source: &Source, header: Option<&GzipHeader>) -> FileLocation {
        let location = &source.location;
        let stored = header.filter(|_| self.args.name).and_then(|header| header.name.as_deref());
        let restored = stored.and_then(|name| names::restored(name, &location.name));
        let name = restored.map(ToOwned::to_owned).or_else(|| self.names.plain(&location.name));
        name.map_or_else(|| location.clone(), |name| location.sibling(name))
    }

    /// The time that `-N` or `-M` restores.
    fn stored_time(&self, header: Option<&GzipHeader>) -> Option<u32> {
        let restores = self.args.time && !self.args.compresses();
        header.map(|header| header.mtime).filter(|&time| restores && time != 0)
    }
}

fn is_one_small_file(args: &FileArgs) -> bool {
    let [path] = &args.files[..] else { return false };
    let stat = if is_stdin(path) { fstat(io::stdin()) } else { FileLocation::named(path).stat() };
    stat.is_ok_and(|stat| has_type(&stat, libc::S_IFREG) && stat.st_size <= ONE_THREAD_SIZE)
}

fn check_concatenation(args: &FileArgs) -> Result<()> {
    if args.output.is_some() && args.files.len() > 1 {
        return Err(Problem::Error("-o takes one input; use -c to join several".into()));
    }
    let format = args.default_format();
    let streams = args.files.iter().filter(|path| args.stdout || is_stdin(path));
    if args.compresses()
        && matches!(format, Format::Zlib | Format::Deflate)
        && (streams.count() > 1 || (args.stdout && args.recursive))
    {
        let cause = format!("{format} holds only one input; use gzip, zstd or lz4 for several");
        return Err(Problem::error(STDOUT, cause));
    }
    Ok(())
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}
