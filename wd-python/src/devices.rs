//! What the default engine has, and what it has done.

use pyo3::prelude::*;
use wd_comp::{Codec, Engine, Format, Stats};
use wd_copy::Copier;
use wd_sum::{Algorithm, Checksummer};

use crate::error::OrRaise;

fn stats() -> PyResult<Stats> {
    Ok(Engine::shared().or_raise()?.stats())
}

#[pyfunction]
pub(crate) fn stats_json() -> PyResult<String> {
    Ok(stats()?.to_json())
}

/// The statistics in Prometheus's text format.
#[pyfunction]
pub(crate) fn stats_prometheus() -> PyResult<String> {
    Ok(stats()?.to_prometheus())
}

/// Makes the engine look for every kind of device. Returns the name, if it is known, and the cause for
/// each that it cannot use.
#[pyfunction]
pub(crate) fn find_devices() -> PyResult<Vec<(Option<String>, String)>> {
    Codec::new(Format::Gzip).or_raise()?;
    Checksummer::new(Algorithm::Crc32c).or_raise()?;
    Copier::new().or_raise()?;
    let describe =
        |error: &wd_comp::Error| (error.subject().map(Into::into), error.reason().into());
    Ok(stats()?.unusable.iter().map(describe).collect())
}
