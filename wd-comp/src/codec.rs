//! A format and level, bound to an engine.

use std::sync::Arc;

use wd_core::{
    comp::{Compression, Setup},
    driver::Driver,
};
use wd_sched::{Session, SessionOptions};

use crate::{
    Channel, Engine, Format, Pending, Preference, Priority, Request, Result, Terms, Verify,
};

/// Compresses and decompresses one format. Make it once and share it: it is `Send` and `Sync`, and
/// clones are cheap.
#[derive(Clone, Debug)]
pub struct Codec {
    pub(crate) session: Session<Compression>,
}

/// Settings for a [`Codec`].
#[derive(Clone, Debug)]
#[must_use]
pub struct CodecBuilder {
    setup: Setup,
    options: SessionOptions,
    engine: Option<Engine>,
}

impl Codec {
    /// A codec at the format's default level, on the process's default engine.
    pub fn new(format: Format) -> Result<Self> {
        Self::builder(format).build()
    }

    /// Starts from the defaults.
    pub fn builder(format: Format) -> CodecBuilder {
        CodecBuilder { setup: Setup::new(format), options: SessionOptions::default(), engine: None }
    }

    /// The format.
    pub fn format(&self) -> Format {
        self.session.setup().format
    }

    /// The level.
    pub fn level(&self) -> i32 {
        self.session.setup().level
    }

    /// The engine that runs its requests.
    pub fn engine(&self) -> &Engine {
        self.session.engine()
    }

    /// Room in which `len` bytes always compress, whichever engine does it.
    pub fn bound(&self, len: usize) -> usize {
        self.format().bound(len)
    }

    /// Opens a channel for up to `depth` requests in flight, from 1 to 65536.
    ///
    /// ```
    /// use wd_comp::{Buffer, Codec, Format, Request};
    ///
    /// let zstd = Codec::new(Format::Zstd)?;
    /// let mut channel = zstd.channel(8)?;
    /// let room = Buffer::with_capacity(zstd.bound(4096));
    /// channel.submit(Request::compress(vec![0; 4096], room).tag(7))?;
    /// let finished = channel.wait(8, |done| assert!(done.tag == 7 && done.result.is_ok()));
    /// assert_eq!(finished, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn channel(&self, depth: usize) -> Result<Channel> {
        self.session.channel(depth)
    }

    /// Starts `request` at once, and returns a future of its completion that any executor can poll.
    /// Dropping the future cancels the request.
    pub fn submit(&self, request: Request) -> Pending {
        self.submit_with(request, Terms::new())
    }

    /// Like [`submit`](Self::submit), with a priority or a deadline.
    pub fn submit_with(&self, request: Request, terms: Terms) -> Pending {
        self.session.submit(request, terms)
    }
}

impl CodecBuilder {
    /// The level, within [`Format::levels`].
    pub fn level(mut self, level: i32) -> Self {
        self.setup.level = level;
        self
    }

    /// The engine, in place of the process's default one.
    pub fn engine(mut self, engine: &Engine) -> Self {
        self.engine = Some(engine.clone());
        self
    }

    /// Which kind of engine may run its requests. By default any may.
    pub fn preference(mut self, preference: Preference) -> Self {
        self.options.preference = preference;
        self
    }

    /// The class of its requests, unless one names another.
    pub fn priority(mut self, priority: Priority) -> Self {
        self.options.priority = priority;
        self
    }

    /// How much of what hardware produces the CPU checks. By default none is.
    pub fn verify(mut self, verify: Verify) -> Self {
        self.options.verify = verify;
        self
    }

    /// Checks the settings and makes the codec.
    pub fn build(self) -> Result<Codec> {
        let Self { mut setup, options, engine } = self;
        setup.validate()?;
        let engine = engine.map_or_else(Engine::shared, Ok)?;
        setup.stream_threads = engine.threads();
        Ok(Codec { session: engine.session(setup, options, builtin_drivers)? })
    }
}

fn builtin_drivers() -> Vec<Arc<dyn Driver<Compression>>> {
    vec![
        #[cfg(feature = "hisi")]
        Arc::new(wd_driver_hisi::Zip::new()),
        #[cfg(feature = "cpu")]
        Arc::new(wd_driver_cpu::Cpu),
    ]
}
