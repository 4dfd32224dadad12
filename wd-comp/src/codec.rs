//! A format and level, bound to an engine.

use std::{ops::RangeInclusive, sync::Arc};

use wd_core::comp::{Compression, Dictionary, Setup};
use wd_sched::{Session, SessionBuilder};

use crate::{
    Channel, Engine, Error, ErrorKind, Format, GzipHeader, Pending, Request, Result, Terms,
};

pub(crate) const MIN_MEMORY: usize = 4 << 20;
const CHUNK_LENS: RangeInclusive<usize> = 32 << 10..=128 << 20;

/// Compresses and decompresses one format. Make it once and share it: it is `Send` and `Sync`, and
/// clones are cheap.
#[derive(Clone, Debug)]
pub struct Codec {
    pub(crate) session: Session<Compression>,
    pub(crate) streams: StreamSettings,
}

/// The settings that no driver sees.
#[derive(Clone, Debug)]
pub(crate) struct StreamSettings {
    pub(crate) max_output: u64,
    pub(crate) memory_limit: Option<usize>,
    pub(crate) is_bgzf: bool,
    pub(crate) chunk_len: Option<usize>,
    pub(crate) has_independent_chunks: bool,
    /// A whole gzip header, in place of the plain one.
    pub(crate) header: Option<Arc<[u8]>>,
    pub(crate) content_size: Option<u64>,
    pub(crate) allows_trailing_data: bool,
    pub(crate) allows_missing_bgzf_end: bool,
}

impl StreamSettings {
    fn validate(&self, format: Format) -> Result<()> {
        let cause = if self.is_bgzf && format != Format::Gzip {
            "BGZF is a kind of gzip"
        } else if self.memory_limit.is_some_and(|limit| limit < MIN_MEMORY) {
            "memory_limit must be at least 4 MiB"
        } else if format == Format::Zstd
            && (self.chunk_len.is_some() || self.has_independent_chunks)
        {
            "zstd is not written in chunks"
        } else if self.is_bgzf && self.chunk_len.is_some() {
            "BGZF's chunks have a fixed length"
        } else if self.chunk_len.is_some_and(|len| !CHUNK_LENS.contains(&len)) {
            "a chunk must be from 32 KiB to 128 MiB long"
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::InvalidSetting, cause))
    }

    /// The buffer budget of a stream that starts now: `memory_limit` if set, or else `default`, but
    /// at most a quarter of the memory that the process has left.
    pub(crate) fn memory(&self, default: usize) -> usize {
        let wanted = self.memory_limit.unwrap_or(default);
        wd_core::spare_memory().map_or(wanted, |spare| wanted.min(spare / 4))
    }
}

/// Settings for a [`Codec`].
#[derive(Clone, Debug)]
#[must_use]
pub struct CodecBuilder {
    setup: Setup,
    session: SessionBuilder,
    streams: StreamSettings,
}

impl Codec {
    /// A codec at the format's default level, on the process's default engine.
    pub fn new(format: Format) -> Result<Self> {
        Self::builder(format).build()
    }

    /// Starts from the defaults.
    pub fn builder(format: Format) -> CodecBuilder {
        let streams = StreamSettings {
            max_output: u64::MAX,
            memory_limit: None,
            is_bgzf: false,
            chunk_len: None,
            has_independent_chunks: false,
            header: None,
            content_size: None,
            allows_trailing_data: false,
            allows_missing_bgzf_end: false,
        };
        CodecBuilder { setup: Setup::new(format), session: SessionBuilder::default(), streams }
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

    /// A codec like this one, whose streams start with `header`. It is cheap to make one per file.
    pub fn with_header(&self, header: &GzipHeader) -> Result<Self> {
        if self.format() != Format::Gzip || self.streams.is_bgzf {
            return Err(Error::new(ErrorKind::InvalidSetting, "only plain gzip takes a header"));
        }
        let mut codec = self.clone();
        codec.streams.header = Some(header.to_bytes()?.into());
        Ok(codec)
    }

    /// A codec like this one, whose compress streams take exactly `len` bytes. It is cheap to make
    /// one per file.
    ///
    /// zstd and LZ4 frames then state their length, and zstd sizes its window and memory to it. In
    /// every format, a stream that is given more or less fails with
    /// [`InvalidSetting`](ErrorKind::InvalidSetting) and gets no trailer.
    pub fn with_content_size(&self, len: u64) -> Self {
        let mut codec = self.clone();
        codec.streams.content_size = Some(len);
        codec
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
    ///
    /// It never waits, so bound the work yourself. A codec has at most 65536 futures unfinished; one
    /// more completes with [`Limit`](crate::ErrorKind::Limit).
    pub fn submit(&self, request: Request) -> Pending {
        self.submit_with(request, Terms::new())
    }

    /// Like [`submit`](Self::submit), with a priority or a deadline.
    pub fn submit_with(&self, request: Request, terms: Terms) -> Pending {
        self.session.submit(request, terms)
    }

    pub(crate) fn require_streams(&self) -> Result<()> {
        if self.format() == Format::Lz4Block {
            let cause = "a raw LZ4 block cannot be streamed; use the lz4 frame format";
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        Ok(())
    }
}

impl CodecBuilder {
    /// The level, within [`Format::levels`].
    pub fn level(mut self, level: i32) -> Self {
        self.setup.level = level;
        self
    }

    /// A preset dictionary, which the reader needs too. gzip has none.
    pub fn dictionary(mut self, dictionary: impl Into<Dictionary>) -> Self {
        self.setup.dictionary = Some(dictionary.into()).filter(|dictionary| !dictionary.is_empty());
        self
    }

    /// Compresses with a window of 2^`bits` bytes: 9 to 15 for the deflate family, 10 to 31 for zstd.
    pub fn window_bits(mut self, bits: u8) -> Self {
        self.setup.window_bits = Some(bits);
        self
    }

    /// Refuses zstd frames that need a window of more than 2^`bits` bytes, from 10 to 31. The
    /// default is 27, or 128 MiB.
    pub fn max_window_bits(mut self, bits: u8) -> Self {
        self.setup.max_window_bits = bits;
        self
    }

    /// Refuses to decompress more than `bytes` into a vector or from one stream. By default there is
    /// no limit, so set one for data that you do not trust.
    pub fn max_output(mut self, bytes: u64) -> Self {
        self.streams.max_output = bytes;
        self
    }

    /// Lets other data follow the last member or frame, in any format. It is left unread, and a
    /// stream sets [`Summary::trailing_garbage`](crate::Summary::trailing_garbage).
    ///
    /// By default that is [`TrailingData`](ErrorKind::TrailingData), since it may be a member with
    /// a damaged start. Zeros after gzip are always allowed. A [`Request`] never allows more.
    pub fn allow_trailing_data(mut self, allowed: bool) -> Self {
        self.streams.allows_trailing_data = allowed;
        self
    }

    /// Lets BGZF end without its end marker, as a range of blocks does. A stream then sets
    /// [`Summary::missing_bgzf_end`](crate::Summary::missing_bgzf_end).
    ///
    /// By default that is [`Truncated`](ErrorKind::Truncated), from streams and from
    /// [`Codec::decompress`]. Calls that fill your buffer serve to read single blocks, and never
    /// ask for the marker.
    pub fn allow_missing_bgzf_end(mut self, allowed: bool) -> Self {
        self.streams.allows_missing_bgzf_end = allowed;
        self
    }

    /// The most that one stream may hold in buffers, at least 4 MiB. Less means less parallelism.
    /// The codecs' own state comes on top. By default it follows the number of threads.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.streams.memory_limit = Some(bytes);
        self
    }

    /// Makes gzip streams BGZF: small members that can be read in parallel or from the middle.
    pub fn bgzf(mut self, enabled: bool) -> Self {
        self.streams.is_bgzf = enabled;
        self
    }

    /// Makes a parallel stream's output change only near an edit of its input, so that rsync and
    /// deduplicating stores move little. That needs the same bytes from every run, which only the CPU gives:
    /// see [`Preference::CpuOnly`](crate::Preference::CpuOnly).
    pub fn rsyncable(mut self, enabled: bool) -> Self {
        self.setup.is_rsyncable = enabled;
        self
    }

    /// The input in each chunk of a parallel stream, from 32 KiB to 128 MiB. The default is 512 KiB. zstd
    /// and BGZF have no such choice.
    pub fn chunk_len(mut self, bytes: usize) -> Self {
        self.streams.chunk_len = Some(bytes);
        self
    }

    /// Keeps the chunks of a parallel stream from referring to earlier ones, so that those after damage
    /// can be recovered. zstd has no chunks.
    pub fn independent_chunks(mut self, enabled: bool) -> Self {
        self.streams.has_independent_chunks = enabled;
        self
    }

    /// Makes zstd streams look for long matches over the whole [window](Self::window_bits), as
    /// `zstd --long` does.
    pub fn long_matching(mut self, enabled: bool) -> Self {
        self.setup.has_long_matching = enabled;
        self
    }

    wd_sched::session_settings!();

    /// Checks the settings and makes the codec.
    pub fn build(self) -> Result<Codec> {
        let Self { mut setup, session, streams } = self;
        setup.validate()?;
        streams.validate(setup.format)?;
        (setup.stream_threads, setup.stream_memory) =
            (session.engine()?.threads(), streams.memory_limit);
        Ok(Codec { session: session.build(setup, wd_drivers::compression)?, streams })
    }
}
