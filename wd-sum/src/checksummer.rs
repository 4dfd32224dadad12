//! A checksummer, its settings, and the requests that own their buffers.

use wd_core::{
    Buffer, Error, ErrorKind, Result,
    sum::{Algorithm, Summing, Task},
};
use wd_sched::{Engine, Preference, Session, SessionBuilder, Terms};

use crate::{Channel, Pending, Request};

/// Computes one kind of checksum. Make it once and share it: it is `Send` and `Sync`, and clones
/// are cheap.
#[derive(Clone, Debug)]
pub struct Checksummer {
    algorithm: Algorithm,
    owned: Session<Summing>,
    /// The session for calls on slices. It avoids devices unless hardware is required, because a
    /// slice reaches a device only through a copy, which costs as much as its checksum.
    pub(crate) borrowed: Session<Summing>,
}

/// Settings for a [`Checksummer`]. Calls on slices stay on the CPU unless hardware is required.
#[derive(Clone, Debug)]
#[must_use]
pub struct ChecksummerBuilder {
    algorithm: Algorithm,
    session: SessionBuilder,
}

impl Checksummer {
    /// A checksummer on the process's default engine.
    pub fn new(algorithm: Algorithm) -> Result<Self> {
        Self::builder(algorithm).build()
    }

    /// Starts from the defaults.
    pub fn builder(algorithm: Algorithm) -> ChecksummerBuilder {
        ChecksummerBuilder { algorithm, session: SessionBuilder::default() }
    }

    /// The checksum that it computes.
    pub fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    /// The engine that runs its requests.
    pub fn engine(&self) -> &Engine {
        self.owned.engine()
    }

    /// A request for the checksum of `src`.
    pub fn request(&self, src: impl Into<Buffer>) -> Request {
        Request::new(Task::new(self.algorithm), src, Buffer::default())
    }

    /// A request that continues from `previous`, as [`update`](Self::update) does.
    pub fn request_after(&self, previous: u64, src: impl Into<Buffer>) -> Result<Request> {
        Ok(Request::new(self.task_after(previous)?, src, Buffer::default()))
    }

    /// Runs `request`, waits for it and returns its checksum. A device reads straight from its buffer.
    ///
    /// If a device fails and may still access the buffer, that is leaked, and the request gets a
    /// copy of it.
    pub fn run(&self, request: &mut Request) -> Result<u64> {
        Ok(self.owned.run(request)?.detail)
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

    /// A value that is too wide is another algorithm's, or a signed one that was extended.
    #[inline]
    pub(crate) fn task_after(&self, previous: u64) -> Result<Task> {
        let algorithm = self.algorithm;
        if previous > algorithm.mask() {
            let bits = algorithm.bits();
            let message =
                format!("{previous:#x} cannot be continued: a {algorithm} has {bits} bits");
            return Err(Error::with_message(ErrorKind::InvalidSetting, message));
        }
        Ok(Task::new(algorithm).after(previous))
    }
}

impl ChecksummerBuilder {
    wd_sched::session_settings!();

    /// Makes the checksummer.
    ///
    /// # Errors
    /// A plugin cannot be loaded, or no device that it may use computes checksums.
    pub fn build(self) -> Result<Checksummer> {
        let Self { algorithm, mut session } = self;
        let owned = session.build((), wd_drivers::summing)?;
        if session.options.preference != Preference::RequireHardware {
            session.options.preference = Preference::CpuOnly;
        }
        // An engine may have been built without a CPU driver.
        let borrowed = session.build((), wd_drivers::summing).ok();
        let borrowed = borrowed.filter(|it| it.input_lengths(Task::new(algorithm)).is_some());
        Ok(Checksummer { algorithm, borrowed: borrowed.unwrap_or_else(|| owned.clone()), owned })
    }
}
