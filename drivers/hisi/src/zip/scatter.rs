//! One stateless request whose input and output are lists of buffers.

use wd_core::{
    Buffer, Error, ErrorKind, Outcome, Result,
    comp::{Compression, HeaderParser, Setup, Task},
};

use super::{
    Progress, ZipQueue,
    deflate::{self, MAX_INPUT},
    descriptor::{CommandMode, MAX_LEN, SentDescriptor, Span, Window, ZipCommand},
    stream_context::SMALL_OUTPUT_LIMIT,
};

const ENTRIES_PER_LIST: usize = 255;
const MAX_ENTRIES: usize = ENTRIES_PER_LIST * 256;

/// The device's form of a list, as little-endian double words.
#[repr(C, align(64))]
struct ScatterList {
    next: u64,
    /// Room in the whole chain, entries here, and room here: 16 bits each.
    counts: u64,
    padding: [u64; 6],
    /// An address, a spare word, a length and a spare word.
    entries: [[u64; 4]; ENTRIES_PER_LIST],
}

/// A scattered request that the device has. It must be kept as long as the buffers.
pub(crate) struct ScatterRequest {
    _chains: [Vec<ScatterList>; 2],
    task: Task,
    src_len: usize,
    has_max_output_len: bool,
    skipped: Progress,
    sent: SentDescriptor,
}

fn chain(spans: impl Iterator<Item = Span>) -> Result<(Vec<ScatterList>, Span)> {
    let spans: Vec<_> =
        spans.filter(|span| span.len > 0).map(|span| span.part(0, MAX_LEN)).collect();
    if spans.len() > MAX_ENTRIES {
        return Err(Error::new(ErrorKind::Limit, "a list holds at most 65280 buffers"));
    }
    let room = spans.len().next_multiple_of(ENTRIES_PER_LIST);
    let list = |part: &[Span]| {
        let counts = room | part.len() << 16 | ENTRIES_PER_LIST << 32;
        let mut entries = [[0; 4]; ENTRIES_PER_LIST];
        for (entry, span) in entries.iter_mut().zip(part) {
            *entry = [(span.address as u64).to_le(), 0, (span.len as u64).to_le(), 0];
        }
        ScatterList { next: 0, counts: (counts as u64).to_le(), padding: [0; 6], entries }
    };
    let mut lists: Vec<_> = spans.chunks(ENTRIES_PER_LIST).map(list).collect();
    let address = lists.as_ptr().expose_provenance();
    for index in 1..lists.len() {
        lists[index - 1].next = ((address + index * size_of::<ScatterList>()) as u64).to_le();
    }
    Ok((lists, Span { address, len: spans.iter().map(|span| span.len).sum() }))
}

/// Writes or reads the header, which may itself be scattered, and returns its length.
fn skip_header(setup: &Setup, task: Task, src: &[Buffer], dst: &mut [Buffer]) -> Result<Progress> {
    if task == Task::Compress {
        let mut header = [0; 10];
        let written = deflate::write_header(setup.format, Window::of(setup), &mut header)?;
        let room = dst.iter_mut().flat_map(|buffer| buffer.room_mut());
        room.zip(&header[..written]).for_each(|(slot, &byte)| *slot = byte);
        return Ok(Progress { read: 0, written });
    }
    let mut parser = HeaderParser::new(setup.format);
    let read = src.iter().map(|buffer| parser.feed(buffer)).sum::<Result<usize>>()?;
    Ok(Progress { read, written: 0 })
}

impl ZipQueue {
    /// Writes the descriptor, for [`Self::start_scattered`]. The queue must be idle.
    pub(crate) fn prepare_scattered(
        &mut self,
        setup: &Setup,
        task: Task,
        src: &[Buffer],
        dst: &mut [Buffer],
    ) -> Result<ScatterRequest> {
        let format = setup.format;
        if !self.variant.offers(format) || !matches!(task, Task::Compress | Task::Decompress) {
            return Err(Error::new(ErrorKind::Unsupported, "the device cannot scatter this task"));
        }
        let src_len = src.iter().map(|buffer| buffer.len()).sum();
        if !(1..=MAX_INPUT).contains(&src_len) {
            return Err(Error::new(ErrorKind::Limit, "a scattered request takes 1 byte to 7 MiB"));
        }
        self.pair.refresh()?;
        let skipped = skip_header(setup, task, src, dst)?;
        let (src_chain, mut src) = chain(src.iter().map(|buffer| Span::of(&**buffer)))?;
        let (dst_chain, mut dst) =
            chain(dst.iter_mut().map(|buffer| Span::of(&raw mut *buffer.room_mut())))?;
        src.len -= skipped.read;
        dst.len = dst.len.saturating_sub(skipped.written).min(MAX_LEN - skipped.written);
        match (src.len, dst.len) {
            (0, _) => return Err(Error::truncated()),
            (_, ..=SMALL_OUTPUT_LIMIT) => return Err(Error::output_full()),
            _ => {}
        }
        let mode = CommandMode::Scattered { src_skip: skipped.read, dst_skip: skipped.written };
        let window = if task == Task::Compress { Window::of(setup) } else { Window::Kib32 };
        let sent = self.push(&ZipCommand { format, window, src, dst, mode });
        let has_max_output_len = skipped.written + dst.len == MAX_LEN;
        Ok(ScatterRequest {
            _chains: [src_chain, dst_chain],
            task,
            src_len,
            has_max_output_len,
            skipped,
            sent,
        })
    }

    pub(crate) fn start_scattered(&mut self) -> Result<()> {
        self.start_pushed()
    }

    /// The request's result, once it has completed. The outer error is the queue's.
    pub(crate) fn reap_scattered(
        &mut self,
        lists: &ScatterRequest,
    ) -> Result<Option<Result<Outcome<Compression>>>> {
        self.pair.refresh()?;
        let Some(slot) = self.pair.pop()? else { return self.pair.check_running().map(|()| None) };
        let completion = self.variant.decode(&slot, lists.sent)?;
        self.pair.acknowledge()?;
        let is_inflate = lists.task == Task::Decompress;
        let result = if !completion.is_success() {
            Err(completion.error(if is_inflate {
                ErrorKind::Corrupt
            } else {
                ErrorKind::Unavailable
            }))
        } else if is_inflate && !completion.has_whole_member() {
            Err(if completion.ran_out_of_room() {
                Error::output_full()
            } else {
                Error::truncated()
            })
        } else if !is_inflate && completion.consumed < lists.src_len {
            Err(deflate::INPUT_LEFT_OVER)
        } else if lists.skipped.read + completion.consumed < lists.src_len {
            Err(Error::new(ErrorKind::TrailingData, "a scattered request holds one member only"))
        } else {
            Ok(Outcome::new(lists.src_len, lists.skipped.written + completion.produced))
        };
        Ok(Some(result.map_err(|error| match error.kind() {
            // More room would not help.
            ErrorKind::OutputFull if lists.has_max_output_len => {
                Error::new(ErrorKind::Limit, "a scattered request gives at most 8 MiB")
            }
            _ => error,
        })))
    }

    /// Stops a queue that has a scattered request. The device may still use the request's memory.
    pub(crate) fn abandon_scattered(&mut self) {
        self.pair.stop();
    }
}
