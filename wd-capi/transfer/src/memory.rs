//! Registered memory, and the spans of it that transfers use.

use std::{
    ffi::{c_int, c_void},
    iter, ptr,
    sync::Arc,
};

use wd_copy::{PagePool, Region, Source};
use wd_core::wait::lock::Mutex;

use crate::{
    boundary::{Out, Result, Status, export, export_handle, null},
    handles::{self, Object},
};

/// `struct wdt_span`.
#[repr(C)]
pub(crate) struct Span {
    memory: u64,
    offset: usize,
    length: usize,
}

struct Memory {
    address: usize,
    len: usize,
    /// For memory that wd has allocated. A pool lends ranges without ever borrowing the whole, which C may
    /// be writing.
    pool: Option<PagePool>,
    /// `None` once it is unregistered.
    users: Mutex<Option<Arc<()>>>,
}

impl Object for Memory {
    const NAME: &str = "memory";
}

/// Keeps memory registered.
#[derive(Clone)]
pub(crate) struct Hold {
    _user: Arc<()>,
}

/// A span that has been checked.
struct Part {
    memory: Arc<Memory>,
    address: usize,
    len: usize,
    hold: Hold,
}

fn insert(address: usize, len: usize, pool: Option<PagePool>) -> Option<u64> {
    Some(handles::insert(Memory { address, len, pool, users: Mutex::new(Some(Arc::default())) }))
}

#[unsafe(no_mangle)]
extern "C" fn wdt_register(address: *mut c_void, length: usize, memory: Out<'_, u64>) -> c_int {
    export_handle(memory, || {
        if address.is_null() {
            return Err(null("the address"));
        } else if length > isize::MAX as usize || address.addr().checked_add(length).is_none() {
            return Err(Status::Invalid.because(format!("no memory has {length} bytes")));
        }
        Ok(insert(address.expose_provenance(), length, None))
    })
}

#[unsafe(no_mangle)]
extern "C" fn wdt_allocate(
    length: usize,
    address: Out<'_, *mut u8>,
    memory: Out<'_, u64>,
) -> c_int {
    export_handle(memory, || {
        let address =
            address.ok_or_else(|| null("the place for the address"))?.write(ptr::null_mut());
        // An empty mapping would have no address of its own.
        let mut region = Region::new(length.max(1))?;
        *address = region.as_mut_ptr();
        Ok(insert(address.expose_provenance(), length, Some(PagePool::new(region, length.max(1))?)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn wdt_unregister(memory: u64) -> c_int {
    export(|| {
        let found = handles::get::<Memory>(memory)?;
        let mut users = found.users.lock();
        if users.as_ref().is_some_and(|users| Arc::strong_count(users) > 1) {
            return Err(Status::Busy.because("a transfer or an exposure still uses the memory"));
        }
        *users = None;
        handles::remove::<Memory>(memory).map(|_| Status::Ok)
    })
}

fn check(span: &Span) -> Result<Part> {
    let (memory, &Span { offset, length, .. }) = (handles::get::<Memory>(span.memory)?, span);
    let user = memory.users.lock().clone();
    let _user = user.ok_or_else(|| Status::BadHandle.because("the memory was unregistered"))?;
    if offset.checked_add(length).is_none_or(|end| end > memory.len) {
        let cause = format!("{length} bytes at {offset} lie outside a memory of {}", memory.len);
        return Err(Status::Invalid.because(cause));
    }
    Ok(Part { address: memory.address + offset, len: length, hold: Hold { _user }, memory })
}

fn check_all(spans: &[Span]) -> Result<(Vec<Part>, Vec<Hold>)> {
    let parts = spans.iter().map(check).collect::<Result<Vec<_>>>()?;
    let holds = parts.iter().map(|part| part.hold.clone()).collect();
    Ok((parts, holds))
}

/// Appends `spans` to `source`.
pub(crate) fn to_source(mut source: Source, spans: &[Span]) -> Result<(Source, Vec<Hold>)> {
    let (parts, holds) = check_all(spans)?;
    for Part { memory, address, len, hold } in parts {
        let (start, offset) = (ptr::with_exposed_provenance(address), address - memory.address);
        source = source.append(match &memory.pool {
            Some(pool) => pool.source(iter::once(offset..offset + len))?,
            // SAFETY: C keeps the memory while it is registered, which the hold ensures, and does not
            // write a source.
            None => unsafe { Source::from_raw(start, len, move || drop(hold)) },
        })?;
    }
    Ok((source, holds))
}

pub(crate) fn to_regions(spans: &[Span]) -> Result<(Vec<Region>, Vec<Hold>)> {
    let (parts, holds) = check_all(spans)?;
    let mut order = Vec::from_iter(parts.iter().filter(|part| part.len > 0));
    order.sort_unstable_by_key(|part| part.address);
    if order.windows(2).any(|pair| pair[0].address + pair[0].len > pair[1].address) {
        return Err(Status::Invalid.because("the spans of a destination overlap"));
    }
    let regions = parts.into_iter().map(|Part { address, len, hold, .. }| {
        let start = ptr::with_exposed_provenance_mut(address);
        // SAFETY: the memory stays while it is registered, which the hold ensures. The spans do not
        // overlap, and C leaves a destination alone.
        unsafe { Region::from_raw(start, len, move || drop(hold)) }
    });
    Ok((regions.collect(), holds))
}
