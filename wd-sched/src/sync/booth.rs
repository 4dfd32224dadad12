//! A sync call on a ring.
#![allow(unsafe_code)]

use std::{
    mem::{self, ManuallyDrop},
    os::fd::AsRawFd,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use wd_core::{
    Buffer, Operation, Outcome, Result,
    driver::{Call, Job, StreamState},
};

use super::Operands;
use crate::{
    mailbox::{Mailbox, Verdict},
    ring::{Errand, Ring},
    session,
    wake::{LONGEST_SLEEP, Watchlist},
};

/// Larger staging buffers are ordinary memory, and are freed after their call.
const KEPT_STAGING: usize = 16 << 20;

/// The booths of one ring that no caller is using.
#[expect(clippy::vec_box, reason = "a booth changes hands by pointer")]
pub(crate) struct Booths<O: Operation>(Mutex<Vec<Box<Booth<O>>>>);

/// What a caller needs to wait on a ring. A device works on staging buffers and never on borrowed
/// slices, so the call can return even if the device hangs.
struct Booth<O: Operation> {
    mailbox: Arc<Mailbox<O>>,
    watchlist: Watchlist,
    src: Buffer,
    dst: Buffer,
}

/// All that a job points to. If a driver panics, this leaks instead of being freed under it.
type Lent<O> =
    ManuallyDrop<(Box<Booth<O>>, Arc<<O as Operation>::Setup>, Option<Box<StreamState>>)>;

impl<O: Operation> Booths<O> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    /// Runs one job, for which a place is reserved, and waits for its verdict.
    #[inline(always)]
    pub(super) fn run(
        &self,
        ring: &Ring<O>,
        session: &session::Shared<O>,
        task: O::Task,
        operands: &mut Operands<'_>,
    ) -> Verdict<O> {
        let booth = self.0.lock().pop().unwrap_or_else(Booth::new);
        let mut lent: Lent<O> = ManuallyDrop::new((booth, session.setup.clone(), None));
        let (booth, setup, state) = &mut *lent;
        let room = match operands {
            Operands::Owned { src, dst } => {
                booth.swap(src, dst);
                booth.dst.capacity()
            }
            Operands::Borrowed { src, dst, stream } => {
                *state = stream.as_deref_mut().map(mem::take);
                booth.stage(src, dst.len(), ring.context.device().node);
                dst.len()
            }
        };
        let mut call = Call::new(&**setup, task, &booth.src, &mut booth.dst.room_mut()[..room]);
        call.stream = state.as_deref_mut();
        // SAFETY: `lent` owns the mailbox and all that the job points to, and gives it up only if
        // the verdict says that the device has let go.
        unsafe { ring.submit_one(&booth.mailbox, Errand { job: Job::new(0, call), token: 0 }) };
        let verdict = booth.await_verdict(ring, &session.engine.0.settings.spin);
        let (mut booth, setup, mut state) = ManuallyDrop::into_inner(lent);
        if let Verdict::Lost { held: true, .. } = verdict {
            mem::forget((setup, state.take()));
            booth.surrender();
        }
        match operands {
            Operands::Owned { src, dst } => booth.swap(src, dst),
            Operands::Borrowed { dst, stream, .. } => {
                if let Some((stream, state)) = stream.as_deref_mut().zip(state) {
                    *stream = state;
                }
                if let Verdict::Finished(Ok(Outcome { produced, .. })) = verdict {
                    dst[..produced].copy_from_slice(&booth.dst.room_mut()[..produced]);
                }
                if booth.src.capacity().max(booth.dst.capacity()) > KEPT_STAGING {
                    return verdict;
                }
            }
        }
        self.0.lock().push(booth);
        verdict
    }
}

impl<O: Operation> Booth<O> {
    #[cold]
    fn new() -> Box<Self> {
        let (mailbox, watchlist) = (Arc::new(Mailbox::new(1)), Watchlist::with_capacity(2));
        Box::new(Self { mailbox, watchlist, src: Buffer::default(), dst: Buffer::default() })
    }

    #[inline(always)]
    fn swap(&mut self, src: &mut Buffer, dst: &mut Buffer) {
        mem::swap(&mut self.src, src);
        mem::swap(&mut self.dst, dst);
    }

    #[cold]
    fn surrender(&mut self) {
        self.dst.set_len(0);
        self.src.surrender();
        self.dst.surrender();
    }

    fn stage(&mut self, src: &[u8], room: usize, node: Option<u32>) {
        for (buffer, len) in [(&mut self.src, src.len()), (&mut self.dst, room)] {
            if buffer.capacity() < len {
                // Faulted in ahead, because a device's page fault is slow.
                let placed =
                    (len <= KEPT_STAGING).then(|| Buffer::on_node(len.next_power_of_two(), node));
                *buffer = placed.and_then(Result::ok).unwrap_or_else(|| Buffer::with_capacity(len));
            }
        }
        self.src.set_len(src.len());
        self.src.copy_from_slice(src);
    }

    #[inline(always)]
    fn await_verdict(&mut self, ring: &Ring<O>, spin: &Duration) -> Verdict<O> {
        match ring.reap(&self.mailbox, |own: &mut Option<_>, _, outcome| *own = Some(outcome)) {
            Some(outcome) => Verdict::Finished(Ok(outcome)),
            None => self.wait(ring, *spin),
        }
    }

    #[inline(never)]
    fn wait(&mut self, ring: &Ring<O>, spin: Duration) -> Verdict<O> {
        let started = Instant::now();
        loop {
            let verdict = if started.elapsed() < spin { self.look(ring) } else { self.sleep(ring) };
            match verdict {
                Some(verdict) => return verdict,
                None => std::hint::spin_loop(),
            }
        }
    }

    #[inline(never)]
    fn look(&self, ring: &Ring<O>) -> Option<Verdict<O>> {
        let own = ring.reap(&self.mailbox, |own: &mut Option<_>, _, outcome| *own = Some(outcome));
        own.map(|outcome| Verdict::Finished(Ok(outcome))).or_else(|| Some(self.mailbox.take()?.1))
    }

    fn sleep(&mut self, ring: &Ring<O>) -> Option<Verdict<O>> {
        self.watchlist.clear();
        self.watchlist.add(self.mailbox.bell.arm().map(|fd| fd.as_raw_fd()));
        self.watchlist.add(ring.watch());
        let verdict = self.look(ring);
        if verdict.is_none() {
            self.watchlist.wake_by(Instant::now() + LONGEST_SLEEP);
            self.watchlist.sleep();
        }
        ring.unwatch();
        self.mailbox.bell.disarm();
        verdict.or_else(|| self.look(ring))
    }
}
