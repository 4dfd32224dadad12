//! Starting transfers with one peer.

use std::{
    collections::BTreeMap,
    ffi::{c_int, c_void},
    mem,
    sync::Arc,
};

use wd_copy::{Destination, Exposure, Format, Priority, Source};
use wd_core::wait::lock::Mutex;

use crate::{
    boundary::{Out, Result, Status, check_flags, export, export_handle, list},
    handles::{self, Object},
    memory::{Hold, Span, to_regions, to_source},
    transfer::{Callback, Function, Transfer},
};

const TO_END: u64 = u64::MAX;

const CHECKSUMS: u32 = 1;
const COMPRESS: u32 = 2;
const URGENT: u32 = 4;
const BACKGROUND: u32 = 8;

/// `struct wdt_range`.
#[repr(C)]
struct Range {
    offset: u64,
    length: u64,
}

pub(crate) struct Peer {
    peer: wd_copy::Peer,
    exposed: Mutex<BTreeMap<u64, (Exposure, Vec<Hold>)>>,
}

impl Object for Peer {
    const NAME: &str = "peer";
}

impl Peer {
    pub(crate) fn insert(peer: wd_copy::Peer) -> u64 {
        handles::insert(Self { peer, exposed: Mutex::default() })
    }

    pub(crate) fn close(self: Arc<Self>) {
        let (peer, exposed) = (self.peer.clone(), mem::take(&mut *self.exposed.lock()));
        let (exposures, _holds): (Vec<_>, Vec<_>) = exposed.into_values().unzip();
        // Its own clone would count as another user of the connection.
        drop(self);
        peer.shut_down(exposures);
    }
}

fn source(spans: &[Span], flags: u32) -> Result<(Source, Vec<Hold>)> {
    check_flags(flags, CHECKSUMS | COMPRESS | URGENT | BACKGROUND)?;
    let priority = match flags & (URGENT | BACKGROUND) {
        0 => Priority::Normal,
        URGENT => Priority::High,
        BACKGROUND => Priority::Background,
        _ => return Err(Status::Invalid.because("a transfer is urgent or background, not both")),
    };
    let mut source = Source::new().checksums(flags & CHECKSUMS != 0).priority(priority);
    if flags & COMPRESS != 0 {
        source = source.compress(Format::Lz4Block, Format::Lz4Block.default_level());
    }
    to_source(source, spans)
}

/// Starts a receive or a pull.
fn post(
    peer: u64,
    spans: &[Span],
    callback: Option<Callback>,
    start: impl FnOnce(&wd_copy::Peer, Destination) -> wd_copy::Transfer,
) -> Result<Option<u64>> {
    let (this, (regions, holds)) = (handles::get::<Peer>(peer)?, to_regions(spans)?);
    let mut destination = Destination::from(regions);
    if let Some(callback) = callback {
        // A C program often sends first, and only then waits for what it receives.
        destination = destination.on_chunk(move |chunk| callback.call(chunk)).in_background();
    }
    Ok(Some(Transfer::insert(start(&this.peer, destination), holds)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wdt_send(
    peer: u64,
    key: u64,
    spans: *const Span,
    count: usize,
    flags: u32,
    transfer: Out<'_, u64>,
) -> c_int {
    export_handle(transfer, || {
        let this = handles::get::<Peer>(peer)?;
        // SAFETY: the header asks for `count` spans.
        let (source, holds) = source(unsafe { list(spans, count) }?, flags)?;
        Ok(Some(Transfer::insert(this.peer.send(key, source), holds)))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wdt_receive(
    peer: u64,
    key: u64,
    spans: *const Span,
    count: usize,
    function: Option<Function>,
    context: *mut c_void,
    transfer: Out<'_, u64>,
) -> c_int {
    export_handle(transfer, || {
        // SAFETY: the header asks for `count` spans.
        let spans = unsafe { list(spans, count) }?;
        let callback = function.map(|function| Callback::new(function, context));
        post(peer, spans, callback, |peer, destination| peer.receive(key, destination))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wdt_pull(
    peer: u64,
    key: u64,
    ranges: *const Range,
    range_count: usize,
    spans: *const Span,
    count: usize,
    function: Option<Function>,
    context: *mut c_void,
    transfer: Out<'_, u64>,
) -> c_int {
    export_handle(transfer, || {
        // SAFETY: the header asks for that many of each.
        let (ranges, spans) = unsafe { (list(ranges, range_count)?, list(spans, count)?) };
        // No exposure is so long that a saturated end would lie within it.
        let bounds = |it: &Range| it.offset..it.offset.saturating_add(it.length);
        let callback = function.map(|function| Callback::new(function, context));
        post(peer, spans, callback, |peer, destination| match ranges {
            &[Range { offset, length: TO_END }] => peer.pull(key, offset.., destination),
            _ => peer.pull_ranges(key, ranges.iter().map(bounds), destination),
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wdt_expose(
    peer: u64,
    key: u64,
    spans: *const Span,
    count: usize,
    flags: u32,
) -> c_int {
    export(|| {
        let this = handles::get::<Peer>(peer)?;
        // SAFETY: the header asks for `count` spans.
        let (source, holds) = source(unsafe { list(spans, count) }?, flags)?;
        let mut exposed = this.exposed.lock();
        exposed.insert(key, (this.peer.expose(key, source)?, holds));
        Ok(Status::Ok)
    })
}

#[unsafe(no_mangle)]
extern "C" fn wdt_withdraw(peer: u64, key: u64) -> c_int {
    export(|| {
        let entry = handles::get::<Peer>(peer)?.exposed.lock().remove(&key);
        let unknown = || Status::Invalid.because(format!("nothing is exposed under the key {key}"));
        let (exposure, _holds) = entry.ok_or_else(unknown)?;
        exposure.withdraw();
        Ok(Status::Ok)
    })
}
