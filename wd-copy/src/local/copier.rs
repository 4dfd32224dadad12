//! A copier, its settings, and the requests that own their buffers.

use wd_core::{Error, ErrorKind, Result, copy::Copying};
use wd_sched::{Engine, Preference, Session, SessionBuilder, Terms};

use crate::{Channel, Outcome, Pending, Request};

/// Copies and fills memory. Make it once and share it: it is `Send` and `Sync`, and clones are cheap.
///
/// ```
/// let (src, mut dst) = (vec![7; 1 << 20], vec![0; 1 << 20]);
/// wd_copy::Copier::new()?.copy(&src, &mut dst)?;
/// assert_eq!(dst, src);
/// # Ok::<(), wd_copy::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Copier {
    owned: Session<Copying>,
    /// The session for calls on slices. It avoids devices unless hardware is required, because a
    /// slice reaches a device only through two extra copies on the CPU.
    pub(super) borrowed: Session<Copying>,
    pub(super) chunk_size: usize,
    pub(super) chunks_in_flight: usize,
}

/// Settings for a [`Copier`]. Calls on slices stay on the CPU unless hardware is required.
#[derive(Clone, Debug)]
#[must_use]
pub struct CopierBuilder {
    session: SessionBuilder,
    chunk_size: usize,
    chunks_in_flight: usize,
}

impl Copier {
    /// A copier on the process's default engine.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts from the defaults.
    pub fn builder() -> CopierBuilder {
        CopierBuilder {
            session: SessionBuilder::default(),
            chunk_size: 2 << 20,
            chunks_in_flight: 8,
        }
    }

    /// The engine that runs its requests.
    pub fn engine(&self) -> &Engine {
        self.owned.engine()
    }

    /// Runs `request` and waits for it. A copy engine works straight on its buffers. Returns the
    /// bytes written.
    ///
    /// If a device fails and may still access the buffers, they are leaked, and the request gets
    /// copies of them.
    pub fn run(&self, request: &mut Request) -> Result<usize> {
        Ok(self.run_to_outcome(request)?.produced)
    }

    /// Like [`run`](Self::run), and returns the whole outcome. Its `detail` is the checksum that the
    /// request's task [asks for](crate::Task::with_checksum).
    pub fn run_to_outcome(&self, request: &mut Request) -> Result<Outcome> {
        let Request { task, src, dst, .. } = request;
        if !self.copies_slices_on_cpu() || self.owned.hardware_contexts(*task, src.len()) > 0 {
            return self.owned.run(request);
        }
        dst.set_len(0);
        let outcome = self.write(*task, src, dst.room_mut())?;
        dst.set_len(outcome.produced);
        Ok(outcome)
    }

    /// Opens a channel for up to `depth` requests in flight, from 1 to 65536.
    pub fn channel(&self, depth: usize) -> Result<Channel> {
        self.owned.channel(depth)
    }

    /// Starts `request` at once, and returns a future of its completion that any executor can poll.
    /// Dropping the future cancels the request.
    pub fn submit(&self, request: Request) -> Pending {
        self.submit_with(request, Terms::new())
    }

    /// Like [`submit`](Self::submit), with a priority or a deadline.
    pub fn submit_with(&self, request: Request, terms: Terms) -> Pending {
        self.owned.submit(request, terms)
    }

    pub(super) fn copies_slices_on_cpu(&self) -> bool {
        self.borrowed.options().preference == Preference::CpuOnly
    }
}

impl CopierBuilder {
    wd_sched::session_settings!();

    /// The bytes in each chunk of a [chunked copy](Copier::copy_chunked) but the last. The default
    /// is 2 MiB.
    pub fn chunk_size(mut self, bytes: usize) -> Self {
        self.chunk_size = bytes;
        self
    }

    /// How many chunks may be copied ahead of the one that the callback has. The default is 8.
    pub fn chunks_in_flight(mut self, chunks: usize) -> Self {
        self.chunks_in_flight = chunks;
        self
    }

    /// Checks the settings and makes the copier.
    pub fn build(self) -> Result<Copier> {
        let Self { mut session, chunk_size, chunks_in_flight } = self;
        if chunk_size == 0 {
            return Err(Error::new(ErrorKind::InvalidSetting, "chunk_size must not be zero"));
        }
        if chunks_in_flight == 0 {
            return Err(Error::new(ErrorKind::InvalidSetting, "chunks_in_flight must not be zero"));
        }
        let owned = session.build((), wd_drivers::copying)?;
        if session.options.preference != Preference::RequireHardware {
            session.options.preference = Preference::CpuOnly;
        }
        // An engine may have been built without a CPU driver.
        let borrowed = session.build((), wd_drivers::copying).unwrap_or(owned.clone());
        Ok(Copier { owned, borrowed, chunk_size, chunks_in_flight })
    }
}
