//! Compressing to Zstandard, on libzstd.

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Dictionary, Setup, Task},
    spare_memory,
};
use zstd_safe::{
    CCtx, CParameter, DDict, InBuffer, OutBuffer, ResetDirective, zstd_sys::ZSTD_EndDirective,
};

use super::{BAD_DICTIONARY, OUT_OF_MEMORY, classify};

/// The input of one libzstd job, up to [`MAX_SHORT_JOB_LEVEL`]. libzstd's default is twice as much.
const JOB: usize = 4 << 20;
/// The mean distance between cuts, and the least that libzstd takes. It raises this to a level's overlap.
const RSYNCABLE_JOB: u32 = 512 << 10;
/// Higher levels have longer windows, which short jobs would waste.
const MAX_SHORT_JOB_LEVEL: i32 = 8;
/// Beyond one per thread, libzstd keeps input and room for this many jobs.
const SPARE_JOBS: usize = 3;

/// One thread's state for whole buffers.
#[derive(Default)]
pub(crate) struct Compressors {
    /// The context for default settings, and the level that it is set to.
    plain: Option<(CCtx<'static>, i32)>,
    /// The context for a custom window or a dictionary, and its settings. Keeping it means that the
    /// dictionary is digested only once.
    custom: Option<(CCtx<'static>, i32, Option<u8>, Option<Dictionary>)>,
}

impl Compressors {
    #[inline]
    pub(crate) fn compress(&mut self, setup: &Setup, src: &[u8], dst: &mut [u8]) -> Result<usize> {
        match &mut self.plain {
            Some((context, level)) if *level == setup.level && setup.is_plain() => {
                context.compress2(dst, src)
            }
            _ => self.prepare(setup)?.compress2(dst, src),
        }
        .map_err(classify)
    }

    #[inline(never)]
    fn prepare(&mut self, setup: &Setup) -> Result<&mut CCtx<'static>> {
        if !setup.is_plain() {
            let is_same = |a: &Dictionary, b: &Dictionary| a.is_same(b);
            self.custom.take_if(|(_, level, window, dictionary)| {
                let both = dictionary.as_ref().zip(setup.dictionary.as_ref());
                let keeps_dictionary = both
                    .map_or(dictionary.is_none() && setup.dictionary.is_none(), |(a, b)| {
                        is_same(a, b)
                    });
                (*level, *window, keeps_dictionary) != (setup.level, setup.window_bits, true)
            });
            return Ok(match &mut self.custom {
                Some((context, ..)) => context,
                none => {
                    &mut none
                        .insert((
                            new_context(setup)?,
                            setup.level,
                            setup.window_bits,
                            setup.dictionary.clone(),
                        ))
                        .0
                }
            });
        }
        let (context, level) = match &mut self.plain {
            Some(plain) => plain,
            none => none.insert((new_context(setup)?, setup.level)),
        };
        // A call that ran out of room leaves its frame open, and the level locked.
        context.reset(ResetDirective::SessionOnly).map_err(classify)?;
        context.set_parameter(CParameter::CompressionLevel(setup.level)).map_err(classify)?;
        *level = setup.level;
        Ok(context)
    }
}

fn new_context(setup: &Setup) -> Result<CCtx<'static>> {
    let mut context = CCtx::try_create().ok_or(OUT_OF_MEMORY)?;
    let window = setup.window_bits.map(|bits| CParameter::WindowLog(bits.into()));
    for parameter in [CParameter::CompressionLevel(setup.level), CParameter::ChecksumFlag(true)]
        .into_iter()
        .chain(window)
    {
        context.set_parameter(parameter).map_err(classify)?;
    }
    if let Some(dictionary) = &setup.dictionary {
        // libzstd would notice only at the first block, and blame the data.
        DDict::try_create(dictionary).ok_or(BAD_DICTIONARY)?;
        context.load_dictionary(dictionary).map_err(classify)?;
    }
    Ok(context)
}

pub(crate) struct Encoder {
    context: CCtx<'static>,
    /// The number of worker threads. With 0, libzstd works on the calling thread.
    threads: usize,
    pledged: Option<u64>,
    is_in_frame: bool,
}

impl Encoder {
    pub(crate) fn new(setup: &Setup) -> Result<Self> {
        let mut context = new_context(setup)?;
        if setup.has_long_matching {
            context
                .set_parameter(CParameter::EnableLongDistanceMatching(true))
                .map_err(classify)?;
        }
        Ok(Self { context, threads: 0, pledged: None, is_in_frame: false })
    }

    pub(crate) fn step(
        &mut self,
        setup: &Setup,
        src: &[u8],
        dst: &mut [u8],
        task: Task,
    ) -> Result<Outcome<Compression>> {
        let directive = match task {
            Task::Spread => return self.enable_threads(setup).map(|()| Outcome::step(0, 0, false)),
            Task::Pledge => return self.pledge(src).map(|()| Outcome::step(src.len(), 0, false)),
            Task::SyncFlush => ZSTD_EndDirective::ZSTD_e_flush,
            Task::FullFlush | Task::Finish => ZSTD_EndDirective::ZSTD_e_end,
            _ => ZSTD_EndDirective::ZSTD_e_continue,
        };
        let (mut input, mut output) = (InBuffer::around(src), OutBuffer::around(dst));
        let unflushed = match self
            .context
            .compress_stream2(&mut output, &mut input, directive)
            .map_err(classify)
        {
            // libzstd starts its threads at the start of a frame, and reports out of memory if one
            // cannot start. Retry with half as many.
            Err(error)
                if error.kind() == OUT_OF_MEMORY.kind()
                    && !self.is_in_frame
                    && self.threads > 0 =>
            {
                self.context.reset(ResetDirective::SessionOnly).map_err(classify)?;
                self.context.set_pledged_src_size(self.pledged).map_err(classify)?;
                self.set_threads(self.threads / 2)?;
                return self.step(setup, src, dst, task);
            }
            unflushed => unflushed?,
        };
        let ended = task != Task::Encode && unflushed == 0 && input.pos() == src.len();
        (self.pledged, self.is_in_frame) = (None, !ended || task == Task::SyncFlush);
        Ok(Outcome::step(input.pos(), output.pos(), ended))
    }

    fn pledge(&mut self, len: &[u8]) -> Result<()> {
        let invalid = |_| Error::new(ErrorKind::InvalidSetting, "a pledged length takes 8 bytes");
        let len = u64::from_le_bytes(len.try_into().map_err(invalid)?);
        self.pledged = Some(len);
        self.context.set_pledged_src_size(self.pledged).map(drop).map_err(classify)
    }

    fn enable_threads(&mut self, setup: &Setup) -> Result<()> {
        let memory_cap =
            setup.stream_memory.map(|limit| (limit / (2 * JOB)).saturating_sub(SPARE_JOBS));
        let threads = setup.stream_threads.min(memory_cap.unwrap_or(usize::MAX));
        let threads =
            spare_memory().map_or(threads, |spare| threads.min(threads_within(spare, setup)));
        // Only libzstd's workers cut by content.
        self.set_threads(threads.max(setup.is_rsyncable.into()))?;
        if setup.is_rsyncable {
            self.context.set_parameter(CParameter::RSyncable(true)).map_err(classify)?;
            return self
                .context
                .set_parameter(CParameter::JobSize(RSYNCABLE_JOB))
                .map(drop)
                .map_err(classify);
        }
        if memory_cap.is_some()
            || (setup.level <= MAX_SHORT_JOB_LEVEL && setup.window_bits.is_none())
        {
            self.context.set_parameter(CParameter::JobSize(JOB as u32)).map_err(classify)?;
        }
        Ok(())
    }

    fn set_threads(&mut self, threads: usize) -> Result<()> {
        self.threads = threads;
        self.context
            .set_parameter(CParameter::NbWorkers(threads as u32))
            .map(drop)
            .map_err(classify)
    }
}

/// How many threads fit in `memory`. One that runs out in mid-frame ends the stream, so this errs
/// on the low side.
fn threads_within(memory: usize, setup: &Setup) -> usize {
    /// A stack, and the address space that glibc reserves for a thread's heap.
    const THREAD: u64 = 72 << 20;
    let level_bits = match setup.level {
        ..=MAX_SHORT_JOB_LEVEL => 21,
        9..=16 => 22,
        17..=19 => 23,
        level => level.min(22) as u8 + 5,
    };
    let window = 1_u64 << setup.window_bits.map_or(level_bits, |bits| bits.max(level_bits));
    // A job is up to four windows long, and is held as input and as output.
    let (job, tables) = (8 * window, 20 * window);
    ((memory as u64).saturating_sub(SPARE_JOBS as u64 * job) / (THREAD + job + tables)) as usize
}
