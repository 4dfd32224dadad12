//! Starting transfers with one peer.

use std::collections::HashMap;

use pyo3::prelude::*;
use wd_copy::{Destination, Exposure, Format, Priority, Source};
use wd_core::{NotInherited, wait::lock::Mutex};

use crate::{
    error::{OrRaise, exception, invalid},
    fork::ours,
    loan::{Loan, WritableLoan, check_disjoint},
    region::source_of,
    settings::choose,
    transfer::{Callback, Transfer},
    wait::{on_thread, wait_for},
};

type Buffers<'py> = Vec<Bound<'py, PyAny>>;
/// Whether chunks have checksums, the format in which they are compressed, and the priority.
type SendOptions = (bool, Option<String>, String);

#[pyclass(frozen)]
pub(crate) struct Peer {
    #[pyo3(get)]
    name: String,
    /// `None` once it is closed. Locked only under the GIL.
    open: NotInherited<Mutex<Option<Open>>>,
}

struct Open {
    peer: wd_copy::Peer,
    exposed: HashMap<u64, (Exposure, Vec<Loan>)>,
}

impl Peer {
    pub(crate) fn new(peer: wd_copy::Peer) -> Self {
        let name = peer.name().into();
        let open = Open { peer, exposed: HashMap::new() };
        Self { name, open: NotInherited::new(Mutex::new(Some(open))) }
    }

    /// `work` must not run Python code.
    fn with<T>(&self, work: impl FnOnce(&mut Open) -> T) -> PyResult<T> {
        let result = ours(&self.open)?.lock().as_mut().map(work);
        result.ok_or_else(|| exception("CancelledError", "the connection was closed"))
    }

    /// Runs `call` without the GIL, since it may copy or encrypt a chunk.
    fn call<T: Send>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&wd_copy::Peer) -> T + Send,
    ) -> PyResult<T> {
        let peer = self.with(|open| open.peer.clone())?;
        Ok(py.detach(move || call(&peer)))
    }

    fn post(
        &self,
        py: Python<'_>,
        buffers: &Buffers<'_>,
        on_chunk: Option<&Bound<'_, PyAny>>,
        start: impl FnOnce(&wd_copy::Peer, Destination) -> wd_copy::Transfer + Send,
    ) -> PyResult<Transfer> {
        let loans = buffers.iter().map(WritableLoan::new).collect::<PyResult<Vec<_>>>()?;
        check_disjoint(loans.iter().map(WritableLoan::addresses))?;
        let (regions, loans): (Vec<_>, _) =
            loans.into_iter().map(WritableLoan::into_region).unzip();
        let mut destination = Destination::from(regions);
        let callback = on_chunk.map(Callback::new).transpose()?;
        if let Some(callback) = callback.clone() {
            destination = destination.on_chunk(move |chunk| callback.call(chunk));
        }
        let transfer = self.call(py, |peer| start(peer, destination))?;
        Ok(Transfer::new(transfer, loans, callback))
    }

    fn take(&self) -> Option<(wd_copy::Peer, Vec<Exposure>, Vec<Vec<Loan>>)> {
        let Open { peer, exposed } = self.open.if_ours()?.lock().take()?;
        let (exposures, loans) = exposed.into_values().unzip();
        Some((peer, exposures, loans))
    }
}

#[pymethods]
impl Peer {
    fn send(
        &self,
        py: Python<'_>,
        key: u64,
        buffers: Buffers<'_>,
        options: SendOptions,
    ) -> PyResult<Transfer> {
        let (source, loans) = source(py, &buffers, options)?;
        Ok(Transfer::new(self.call(py, |peer| peer.send(key, source))?, loans, None))
    }

    fn receive(
        &self,
        py: Python<'_>,
        key: u64,
        buffers: Buffers<'_>,
        on_chunk: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Transfer> {
        self.post(py, &buffers, on_chunk, |peer, destination| peer.receive(key, destination))
    }

    fn pull(
        &self,
        py: Python<'_>,
        key: u64,
        ranges: Option<Vec<(u64, u64)>>,
        buffers: Buffers<'_>,
        on_chunk: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Transfer> {
        self.post(py, &buffers, on_chunk, |peer, destination| match ranges {
            Some(ranges) => {
                let ranges = ranges.into_iter().map(|(start, end)| start..end);
                peer.pull_ranges(key, ranges, destination)
            }
            None => peer.pull(key, .., destination),
        })
    }

    fn expose(
        &self,
        py: Python<'_>,
        key: u64,
        buffers: Buffers<'_>,
        options: SendOptions,
    ) -> PyResult<()> {
        let (source, loans) = source(py, &buffers, options)?;
        let mut entry = Some((self.call(py, |peer| peer.expose(key, source))?.or_raise()?, loans));
        // It may replace one whose withdrawal was interrupted, and that is dropped outside the lock.
        self.with(|open| open.exposed.insert(key, entry.take()?)).map(drop)
    }

    fn withdraw(&self, py: Python<'_>, key: u64) -> PyResult<()> {
        let entry = self.with(|open| open.exposed.remove(&key))?;
        let unknown = || invalid(format!("nothing is exposed under the key {key}"));
        let (mut exposure, loans) = entry.ok_or_else(unknown)?;
        let waited = wait_for(py, None, |time| exposure.withdraw_timeout(time).then_some(()));
        let mut entry = Some((exposure, loans));
        if waited.is_err() {
            // Another call can then go on waiting, unless the key or the peer is gone by now.
            let _ = self.with(|open| {
                _ = open
                    .exposed
                    .entry(key)
                    .or_insert_with(|| entry.take().expect("it is taken once"))
            });
        }
        if let Some((exposure, _loans)) = entry {
            // As the last hold on the connection, it would wait for the peer.
            py.detach(|| drop(exposure));
        }
        waited.map(drop)
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let Some((peer, exposures, _loans)) = self.take() else { return Ok(()) };
        on_thread(py, move |_| peer.shut_down(exposures))
    }
}

impl Drop for Peer {
    /// Unfinished transfers go on, and keep the connection open.
    fn drop(&mut self) {
        if let Some((peer, exposures, _loans)) = self.take() {
            Python::attach(|py| py.detach(|| drop((exposures, peer))));
        }
    }
}

fn source(
    py: Python<'_>,
    buffers: &Buffers<'_>,
    (checksums, format, priority): SendOptions,
) -> PyResult<(Source, Vec<Loan>)> {
    let priorities = [
        ("high", Priority::High),
        ("normal", Priority::Normal),
        ("background", Priority::Background),
    ];
    let priority = choose("priority", &priority, &priorities)?;
    let mut source = Source::new().checksums(checksums).priority(priority);
    if let Some(format) = format {
        let format = format.parse::<Format>().or_raise()?;
        source = source.compress(format, format.default_level());
    }
    let loans = buffers.iter().map(Loan::new).collect::<PyResult<Vec<_>>>()?;
    let source = loans.iter().try_fold(source, |source, loan| source.append(source_of(py, loan)?));
    Ok((source.or_raise()?, loans))
}
