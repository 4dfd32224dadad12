//! Listening and connecting.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use pyo3::prelude::*;
use wd_copy::{Engine, Error, ErrorKind, Key, NetworkBuilder};
use wd_core::{NotInherited, wait::lock::Mutex};

use crate::{
    error::{OrRaise, exception, invalid},
    fork::ours,
    loan::Loan,
    peer::Peer,
    wait::{duration, on_thread, wait_for},
};

#[pyclass(frozen)]
pub(crate) struct Network(wd_copy::Network);

#[pymethods]
impl Network {
    #[new]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn new(
        key: Option<&Bound<'_, PyAny>>,
        key_file: Option<PathBuf>,
        plaintext: bool,
        other_users: bool,
        chunk_size: Option<usize>,
        window: Option<usize>,
        peer_timeout: Option<f64>,
    ) -> PyResult<Self> {
        let key = match (key, key_file) {
            (Some(_), Some(_)) => return Err(invalid("give key or key_file, not both")),
            (Some(key), None) => Some(Key::new(Loan::new(key)?.bytes()).or_raise()?),
            (None, file) => file.map(Key::from_file).transpose().or_raise()?,
        };
        // The engine is built now, under the GIL, so that no fork can fall into that.
        let mut settings = wd_copy::Network::builder().engine(&Engine::shared().or_raise()?);
        settings = settings.plaintext(plaintext).other_users(other_users);
        settings = key.into_iter().fold(settings, NetworkBuilder::key);
        settings = chunk_size.into_iter().fold(settings, NetworkBuilder::chunk_size);
        settings = window.into_iter().fold(settings, NetworkBuilder::window);
        let peer_timeout = peer_timeout.map(duration).transpose()?;
        settings = peer_timeout.into_iter().fold(settings, NetworkBuilder::peer_timeout);
        settings.build().or_raise().map(Self)
    }

    fn listen(&self, py: Python<'_>, uri: &str) -> PyResult<Listener> {
        let listener = py.detach(|| self.0.listen(uri)).or_raise()?;
        let uri = listener.uri().to_string();
        Ok(Listener {
            uri,
            listener: NotInherited::new(Mutex::new(Some(listener))),
            is_closed: false.into(),
        })
    }

    fn connect(&self, py: Python<'_>, uri: String) -> PyResult<Peer> {
        let network = self.0.clone();
        on_thread(py, move |_| network.connect(&uri))?.or_raise().map(Peer::new)
    }
}

#[pyclass(frozen)]
pub(crate) struct Listener {
    #[pyo3(get)]
    uri: String,
    /// Locked only without the GIL.
    listener: NotInherited<Mutex<Option<wd_copy::Listener>>>,
    /// Makes a thread that accepts give up the lock for good.
    is_closed: AtomicBool,
}

#[pymethods]
impl Listener {
    fn accept(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Peer> {
        let listener = ours(&self.listener)?;
        let closed = Error::new(ErrorKind::Cancelled, "the listener was closed");
        let accepted = wait_for(py, timeout, |time| {
            if self.is_closed.load(Relaxed) {
                return Some(Err(closed.clone()));
            }
            let Some(mut listener) = listener.try_lock() else {
                // Another thread is accepting, and this one must still keep its own timeout.
                thread::sleep(time);
                return None;
            };
            listener.as_mut()?.accept_timeout(time).transpose()
        })?;
        let nobody = || exception("TimedOutError", format!("nobody connected to {}", self.uri));
        accepted.ok_or_else(nobody)?.or_raise().map(Peer::new)
    }

    fn close(&self, py: Python<'_>) {
        self.is_closed.store(true, Relaxed);
        if let Some(listener) = self.listener.if_ours() {
            py.detach(|| *listener.lock() = None);
        }
    }
}
