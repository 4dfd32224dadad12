//! The CRCs, shaped like `zlib.crc32`.

use std::sync::OnceLock;

use pyo3::prelude::*;
use wd_sum::{Algorithm, Checksummer};

use crate::{error::OrRaise, loan::Loan};

/// Below this length, the sum is done sooner than another thread could use the GIL.
const MIN_DETACHED_LEN: usize = 32 << 10;
/// How much is summed between two checks for Ctrl-C.
const PIECE_LEN: usize = 64 << 20;

/// The CRC-32 of gzip and zlib, continued from `value`.
#[pyfunction]
#[pyo3(signature = (data, value=0))]
pub(crate) fn crc32(data: &Bound<'_, PyAny>, value: u64) -> PyResult<u64> {
    static SUMMER: OnceLock<Checksummer> = OnceLock::new();
    update(&SUMMER, Algorithm::Crc32, data, value)
}

/// The CRC-32C of iSCSI and ext4, continued from `value`.
#[pyfunction]
#[pyo3(signature = (data, value=0))]
pub(crate) fn crc32c(data: &Bound<'_, PyAny>, value: u64) -> PyResult<u64> {
    static SUMMER: OnceLock<Checksummer> = OnceLock::new();
    update(&SUMMER, Algorithm::Crc32c, data, value)
}

/// The CRC-64 of NVMe and Amazon S3, continued from `value`.
#[pyfunction]
#[pyo3(signature = (data, value=0))]
pub(crate) fn crc64nvme(data: &Bound<'_, PyAny>, value: u64) -> PyResult<u64> {
    static SUMMER: OnceLock<Checksummer> = OnceLock::new();
    update(&SUMMER, Algorithm::Crc64Nvme, data, value)
}

fn update(
    kept: &OnceLock<Checksummer>,
    algorithm: Algorithm,
    data: &Bound<'_, PyAny>,
    value: u64,
) -> PyResult<u64> {
    let summer = match kept.get() {
        Some(summer) => summer,
        None => Checksummer::new(algorithm).map(|new| kept.get_or_init(|| new)).or_raise()?,
    };
    let (py, data) = (data.py(), Loan::new(data)?);
    if data.len() < MIN_DETACHED_LEN {
        return summer.update(value, data.bytes()).or_raise();
    }
    data.bytes().chunks(PIECE_LEN).try_fold(value, |value, piece| {
        py.check_signals()?;
        py.detach(|| summer.update(value, piece)).or_raise()
    })
}
