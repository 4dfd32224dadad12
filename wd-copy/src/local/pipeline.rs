//! Chunks that any thread may copy, and that the caller sees in order.

use std::{
    collections::VecDeque,
    mem,
    panic::{AssertUnwindSafe, catch_unwind},
};

use parking_lot::{Condvar, Mutex, MutexGuard};
use wd_core::{
    Error, ErrorKind, Result,
    copy::{Copying, Task},
};
use wd_sched::{Preference, Session, Team};

use super::{
    borrowed::PIECE,
    cutter::{Cut, Cutter},
};

/// The parts of the destination that one chunk has filled.
pub(super) type Landed<'a> = Vec<&'a [u8]>;

pub(super) struct Pipeline<'a> {
    session: &'a Session<Copying>,
    task: Task,
    count: usize,
    /// The most chunks that may be begun and not yet delivered.
    window: usize,
    state: Mutex<State<'a>>,
    next_has_landed: Condvar,
}

struct State<'a> {
    cutter: Cutter<'a>,
    delivered: usize,
    /// The chunks from `delivered` on; `None` while one is being copied.
    begun: VecDeque<Option<Result<Landed<'a>>>>,
    /// Workers that have been called, and have not yet run out of work.
    working: usize,
}

impl<'a> Pipeline<'a> {
    pub(super) fn new(
        session: &'a Session<Copying>,
        task: Task,
        cutter: Cutter<'a>,
        window: usize,
    ) -> Self {
        let count = cutter.count();
        let state = Mutex::new(State { cutter, delivered: 0, begun: VecDeque::new(), working: 0 });
        Self { session, task, count, window, state, next_has_landed: Condvar::new() }
    }

    /// Copies with the help of up to `workers`, and stops at the first error.
    pub(super) fn run(
        &self,
        workers: usize,
        mut deliver: impl FnMut(usize, Landed<'a>) -> Result<()>,
    ) -> Result<()> {
        let mut lead = |team: Option<&Team<'_>>| {
            (0..self.count).try_for_each(|index| deliver(index, self.next(team)?))
        };
        if workers == 0 {
            return lead(None);
        }
        let near = self.state.lock().cutter.middle();
        self.session.engine().with_team(near, workers, || self.step(), |team| lead(Some(team)))
    }

    /// The caller's part: it copies until the next chunk in order has landed.
    fn next(&self, team: Option<&Team<'_>>) -> Result<Landed<'a>> {
        let mut state = self.state.lock();
        loop {
            if let Some(landed) = state.begun.front_mut().and_then(Option::take) {
                state.begun.pop_front();
                state.delivered += 1;
                if landed.is_ok() {
                    self.call_workers(&mut state, team);
                }
                return landed;
            }
            match self.begin(&mut state) {
                Some(chunk) => {
                    self.call_workers(&mut state, team);
                    self.finish(&mut state, chunk);
                }
                None => self.next_has_landed.wait(&mut state),
            }
        }
    }

    /// A worker's part. Returns whether there was a chunk to copy.
    fn step(&self) -> bool {
        let mut state = self.state.lock();
        let Some(chunk) = self.begin(&mut state) else {
            state.working -= 1;
            return false;
        };
        self.finish(&mut state, chunk);
        true
    }

    fn call_workers(&self, state: &mut MutexGuard<'_, State<'a>>, team: Option<&Team<'_>>) {
        let Some(team) = team else { return };
        let wanted = (team.size() - state.working).min(self.may_begin(state));
        if wanted > 0 {
            state.working += wanted;
            MutexGuard::unlocked(state, || team.call(wanted));
        }
    }

    /// How many more chunks may be begun now.
    fn may_begin(&self, state: &State<'a>) -> usize {
        self.window.min(self.count - state.delivered) - state.begun.len()
    }

    fn begin(&self, state: &mut State<'a>) -> Option<(usize, Cut<'a>)> {
        (self.may_begin(state) > 0).then(|| {
            state.begun.push_back(None);
            (state.delivered + state.begun.len() - 1, state.cutter.cut())
        })
    }

    fn finish(&self, state: &mut MutexGuard<'_, State<'a>>, (index, cut): (usize, Cut<'a>)) {
        // A chunk that never landed would leave the caller waiting for ever.
        let write = || catch_unwind(AssertUnwindSafe(|| self.write(cut)));
        let landed = MutexGuard::unlocked(state, write)
            .unwrap_or(Err(Error::new(ErrorKind::Unavailable, "the driver panicked")));
        let place = index - state.delivered;
        state.begun[place] = Some(landed);
        if place == 0 {
            self.next_has_landed.notify_one();
        }
    }

    fn write(&self, Cut { src, mut dst }: Cut<'a>) -> Result<Landed<'a>> {
        let is_on_cpu = self.session.options().preference == Preference::CpuOnly;
        let longest = if is_on_cpu { usize::MAX } else { PIECE };
        let (mut sources, mut source) = (src.into_iter(), &[][..]);
        for mut room in dst.iter_mut().map(|part| &mut **part) {
            while !room.is_empty() {
                let (mut len, mut from) = (room.len().min(longest), &[][..]);
                if self.task.fill.is_none() {
                    if source.is_empty() {
                        source = sources.next().expect("the sides are equally long");
                    }
                    len = len.min(source.len());
                    (from, source) = source.split_at(len);
                }
                let to;
                (to, room) = mem::take(&mut room).split_at_mut(len);
                write_all(self.session, self.task, from, to)?;
            }
        }
        Ok(dst.into_iter().map(|part| &*part).collect())
    }
}

/// The scheduler lets a driver write less than it has room for; here that would leave a hole.
#[inline]
pub(super) fn write_all(
    session: &Session<Copying>,
    task: Task,
    src: &[u8],
    dst: &mut [u8],
) -> Result<()> {
    if session.call(task, src, dst)?.produced < dst.len() {
        return Err(Error::new(ErrorKind::Unavailable, "the driver wrote too few bytes"));
    }
    Ok(())
}
