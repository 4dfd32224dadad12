//! The objects that C holds by number. A number is never used twice, so a stale one finds nothing.

use std::{
    any::Any,
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use wd_core::{PerProcess, wait::lock::Mutex};

use crate::boundary::{Result, Status};

/// Far from the small numbers that a mistaken argument is likely to be.
const FIRST_HANDLE: u64 = 0x7764 << 48;

type Objects = Mutex<BTreeMap<u64, Arc<dyn Any + Send + Sync>>>;

pub(crate) trait Object: Any + Send + Sync {
    const NAME: &str;
}

/// A forked child leaves its parent's table alone, since that may be locked and its links are shared.
fn objects() -> &'static Objects {
    static OBJECTS: PerProcess<Objects> = PerProcess::new();
    OBJECTS.get_or_init(Objects::default)
}

pub(crate) fn insert(object: impl Object) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(FIRST_HANDLE);
    let handle = NEXT.fetch_add(1, Relaxed);
    objects().lock().insert(handle, Arc::new(object));
    handle
}

pub(crate) fn get<T: Object>(handle: u64) -> Result<Arc<T>> {
    let found = objects().lock().get(&handle).cloned();
    found.and_then(|object| object.downcast().ok()).ok_or_else(|| {
        Status::BadHandle.because(format!("{handle:#x} is no open {} of this process", T::NAME))
    })
}

pub(crate) fn remove<T: Object>(handle: u64) -> Result<Arc<T>> {
    let object = get(handle)?;
    let removed = objects().lock().remove(&handle);
    // If another thread came first, the second look gives the error.
    removed.map_or_else(|| get(handle), |_| Ok(object))
}
