//! The native part of the Python package `wd`. It has no Rust API. `docs/using/python.md` is its manual.
//!
//! Two rules keep it free of deadlocks. wd's own threads take the GIL only to run a chunk's callback.
//! A static's lock is taken only under the GIL, which `os.fork` holds too, so a child never finds it locked.

mod batch;
mod call;
mod checksum;
mod codec;
mod devices;
mod doorbell;
mod error;
mod file;
mod fork;
mod loan;
mod network;
mod peer;
mod region;
mod settings;
mod transfer;
mod wait;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        checksum::{crc32, crc32c, crc64nvme},
        codec::{Codec, compress, decompress},
        devices::{find_devices, stats_json, stats_prometheus},
        doorbell::Doorbell,
        file::{Reader, Writer},
        network::{Listener, Network},
        peer::Peer,
        region::Region,
        transfer::Transfer,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        // It fails only if the module is loaded a second time.
        let _ = wd_core::logger::Logger::from_env(&[]).install();
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
