//! Networks and listeners.

use std::{
    ffi::{CStr, OsStr, c_char, c_int},
    os::unix::ffi::OsStrExt,
    sync::{
        Once,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::Waker,
    time::Duration,
};

use wd_copy::{Key, Network, NetworkBuilder};
use wd_core::{logger::Logger, wait::lock::Mutex};

use crate::{
    boundary::{self, Out, Result, Status, check_flags, export, export_handle, null, timeout},
    handles::{self, Object},
    peer::Peer,
};

const PLAINTEXT: u32 = 1;
const OTHER_USERS: u32 = 2;

/// `struct wdt_options`.
#[repr(C)]
struct Options {
    size: usize,
    key_file: *const c_char,
    chunk_size: usize,
    window: usize,
    peer_timeout_ms: u32,
    flags: u32,
}

struct Listener {
    uri: String,
    /// `None` once it is closed.
    listener: Mutex<Option<wd_copy::Listener>>,
    is_closed: AtomicBool,
    interrupter: Waker,
}

impl Object for Network {
    const NAME: &str = "network";
}

impl Object for Listener {
    const NAME: &str = "listener";
}

impl Options {
    fn apply(&self, mut builder: NetworkBuilder) -> Result<NetworkBuilder> {
        if self.size != size_of::<Self>() {
            let cause = "the options' size is not this library's; start from WDT_OPTIONS_INIT";
            return Err(Status::Invalid.because(cause));
        }
        check_flags(self.flags, PLAINTEXT | OTHER_USERS)?;
        if !self.key_file.is_null() {
            // SAFETY: the header asks for a string.
            let path = unsafe { CStr::from_ptr(self.key_file) };
            builder = builder.key(Key::from_file(OsStr::from_bytes(path.to_bytes()))?);
        }
        if self.chunk_size != 0 {
            builder = builder.chunk_size(self.chunk_size);
        }
        if self.window != 0 {
            builder = builder.window(self.window);
        }
        if self.peer_timeout_ms != 0 {
            builder = builder.peer_timeout(Duration::from_millis(self.peer_timeout_ms.into()));
        }
        Ok(builder
            .plaintext(self.flags & PLAINTEXT != 0)
            .other_users(self.flags & OTHER_USERS != 0))
    }
}

#[unsafe(no_mangle)]
extern "C" fn wdt_open(options: Option<&Options>, network: Out<'_, u64>) -> c_int {
    export_handle(network, || {
        static LOGGING: Once = Once::new();
        LOGGING.call_once(|| _ = Logger::from_env(&[]).install());
        let builder = Network::builder();
        let builder =
            options.into_iter().try_fold(builder, |builder, given| given.apply(builder))?;
        Ok(Some(handles::insert(builder.build()?)))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wdt_listen(network: u64, uri: *const c_char, out: Out<'_, u64>) -> c_int {
    export_handle(out, || {
        // SAFETY: the header asks for a string.
        let uri = unsafe { boundary::uri(uri) }?;
        let mut listener = handles::get::<Network>(network)?.listen(uri)?;
        Ok(Some(handles::insert(Listener {
            uri: listener.uri().to_string(),
            interrupter: listener.interrupter()?,
            listener: Mutex::new(Some(listener)),
            is_closed: false.into(),
        })))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wdt_listener_uri(listener: u64, out: *mut u8, size: usize) -> c_int {
    export(|| {
        let uri = format!("{}\0", handles::get::<Listener>(listener)?.uri);
        if out.is_null() {
            return Err(null("the place for the URI"));
        } else if size < uri.len() {
            return Err(Status::TooSmall.because(format!("the URI needs {} bytes", uri.len())));
        }
        // SAFETY: the caller has given `size` bytes.
        unsafe { out.copy_from_nonoverlapping(uri.as_ptr(), uri.len()) };
        Ok(Status::Ok)
    })
}

#[unsafe(no_mangle)]
extern "C" fn wdt_accept(listener: u64, timeout_ms: c_int, peer: Out<'_, u64>) -> c_int {
    export_handle(peer, || {
        let this = handles::get::<Listener>(listener)?;
        let busy = || Status::Busy.because("another thread is accepting on the listener");
        let closed = || Status::Cancelled.because("the listener was closed");
        let mut listener = this.listener.try_lock().ok_or_else(busy)?;
        let open = listener.as_mut().filter(|_| !this.is_closed.load(SeqCst));
        match open.ok_or_else(closed)?.accept_timeout(timeout(timeout_ms))? {
            None if this.is_closed.load(SeqCst) => Err(closed()),
            peer => Ok(peer.map(Peer::insert)),
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wdt_connect(network: u64, uri: *const c_char, peer: Out<'_, u64>) -> c_int {
    export_handle(peer, || {
        // SAFETY: the header asks for a string.
        let uri = unsafe { boundary::uri(uri) }?;
        Ok(Some(Peer::insert(handles::get::<Network>(network)?.connect(uri)?)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn wdt_close(handle: u64) -> c_int {
    export(|| {
        if let Ok(peer) = handles::remove::<Peer>(handle) {
            peer.close();
        } else if let Ok(this) = handles::remove::<Listener>(handle) {
            this.is_closed.store(true, SeqCst);
            this.interrupter.wake_by_ref();
            *this.listener.lock() = None;
        } else if handles::remove::<Network>(handle).is_err() {
            let cause = format!("{handle:#x} is no open network, listener or peer of this process");
            return Err(Status::BadHandle.because(cause));
        }
        Ok(Status::Ok)
    })
}
