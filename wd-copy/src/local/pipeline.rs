//! Copies chunks on several threads, and delivers them to the caller in order.

use std::{
    collections::VecDeque,
    mem,
    panic::{AssertUnwindSafe, catch_unwind},
};

use wd_core::wait::lock::{Condvar, Mutex, MutexGuard};
use wd_core::{
    Error, ErrorKind, Result,
    copy::{Copying, Task},
};
use wd_sched::{Preference, Session, Team};

use super::{
    borrowed::PIECE_LEN,
    chunker::{ChunkSlices, Chunker},
};

/// What one chunk has filled.
pub(super) struct Written<'a> {
    pub(super) parts: Vec<&'a [u8]>,
    /// Of this chunk alone, or 0 if the task has none.
    pub(super) checksum: u64,
}

pub(super) struct Pipeline<'a> {
    session: &'a Session<Copying>,
    task: Task,
    count: usize,
    /// The most chunks that may be begun and not yet delivered.
    window: usize,
    state: Mutex<State<'a>>,
    next_is_written: Condvar,
}

struct State<'a> {
    chunker: Chunker<'a>,
    delivered: usize,
    /// The chunks from `delivered` on; `None` while one is being copied.
    started: VecDeque<Option<Result<Written<'a>>>>,
    /// Workers that have been woken, and have not yet run out of work.
    working: usize,
}

impl<'a> Pipeline<'a> {
    pub(super) fn new(
        session: &'a Session<Copying>,
        task: Task,
        chunker: Chunker<'a>,
        window: usize,
    ) -> Self {
        let count = chunker.count();
        let state =
            Mutex::new(State { chunker, delivered: 0, started: VecDeque::new(), working: 0 });
        Self { session, task, count, window, state, next_is_written: Condvar::new() }
    }

    /// Copies with the help of up to `workers`, and stops at the first error.
    pub(super) fn run(
        &self,
        workers: usize,
        mut deliver: impl FnMut(usize, Written<'a>) -> Result<()>,
    ) -> Result<()> {
        let mut deliver_all = |team: Option<&Team<'_>>| {
            (0..self.count).try_for_each(|index| deliver(index, self.next(team)?))
        };
        if workers == 0 {
            return deliver_all(None);
        }
        let near = self.state.lock().chunker.middle();
        self.session.engine().with_team(
            near,
            workers,
            || self.step(),
            |team| deliver_all(Some(team)),
        )
    }

    /// Runs on the calling thread: copies chunks until the next one in order is done, and returns
    /// it.
    fn next(&self, team: Option<&Team<'_>>) -> Result<Written<'a>> {
        let mut state = self.state.lock();
        loop {
            if let Some(written) = state.started.front_mut().and_then(Option::take) {
                state.started.pop_front();
                state.delivered += 1;
                if written.is_ok() {
                    self.wake_workers(&mut state, team);
                }
                return written;
            }
            match self.begin(&mut state) {
                Some(chunk) => {
                    self.wake_workers(&mut state, team);
                    self.finish(&mut state, chunk);
                }
                None => self.next_is_written.wait(&mut state),
            }
        }
    }

    /// Runs on a worker: copies one chunk. Returns whether there was one.
    fn step(&self) -> bool {
        let mut state = self.state.lock();
        let Some(chunk) = self.begin(&mut state) else {
            state.working -= 1;
            return false;
        };
        self.finish(&mut state, chunk);
        true
    }

    fn wake_workers(&self, state: &mut MutexGuard<'_, State<'a>>, team: Option<&Team<'_>>) {
        let Some(team) = team else { return };
        let wanted = (team.size() - state.working).min(self.startable(state));
        if wanted > 0 {
            state.working += wanted;
            MutexGuard::unlocked(state, || team.call(wanted));
        }
    }

    /// How many more chunks may be begun now.
    fn startable(&self, state: &State<'a>) -> usize {
        self.window.min(self.count - state.delivered) - state.started.len()
    }

    fn begin(&self, state: &mut State<'a>) -> Option<(usize, ChunkSlices<'a>)> {
        (self.startable(state) > 0).then(|| {
            state.started.push_back(None);
            (state.delivered + state.started.len() - 1, state.chunker.next_chunk())
        })
    }

    fn finish(
        &self,
        state: &mut MutexGuard<'_, State<'a>>,
        (index, slices): (usize, ChunkSlices<'a>),
    ) {
        // Catch a panic, because the caller would wait for ever for a chunk that has no result.
        let write = || catch_unwind(AssertUnwindSafe(|| self.write(slices)));
        let written = MutexGuard::unlocked(state, write)
            .unwrap_or(Err(Error::new(ErrorKind::Unavailable, "the driver panicked")));
        let position = index - state.delivered;
        state.started[position] = Some(written);
        if position == 0 {
            self.next_is_written.notify_one();
        }
    }

    fn write(&self, ChunkSlices { src, mut dst }: ChunkSlices<'a>) -> Result<Written<'a>> {
        let is_on_cpu = self.session.options().preference == Preference::CpuOnly;
        let max_len = if is_on_cpu { usize::MAX } else { PIECE_LEN };
        let (mut sources, mut source) = (src.into_iter(), &[][..]);
        let mut checksum = 0;
        for mut unwritten in dst.iter_mut().map(|part| &mut **part) {
            while !unwritten.is_empty() {
                let (mut len, mut from) = (unwritten.len().min(max_len), &[][..]);
                if self.task.fill.is_none() {
                    if source.is_empty() {
                        source = sources.next().expect("the sides are equally long");
                    }
                    len = len.min(source.len());
                    (from, source) = source.split_at(len);
                }
                let to;
                (to, unwritten) = mem::take(&mut unwritten).split_at_mut(len);
                checksum =
                    extend(self.task, checksum, write_all(self.session, self.task, from, to)?, len);
            }
        }
        Ok(Written { parts: dst.into_iter().map(|part| &*part).collect(), checksum })
    }
}

/// The task's checksum of the bytes that gave `before`, followed by the `len` that gave `next`.
pub(super) fn extend(task: Task, before: u64, next: u64, len: usize) -> u64 {
    task.checksum.map_or(0, |algorithm| algorithm.combine(before, next, len as u64))
}

/// Runs one request, and returns its checksum. It fails if the driver wrote less than all of `dst`,
/// which would leave a hole.
#[inline]
pub(super) fn write_all(
    session: &Session<Copying>,
    task: Task,
    src: &[u8],
    dst: &mut [u8],
) -> Result<u64> {
    let outcome = session.call(task, src, dst)?;
    if outcome.produced < dst.len() {
        return Err(Error::new(ErrorKind::Unavailable, "the driver wrote too few bytes"));
    }
    Ok(outcome.detail)
}
