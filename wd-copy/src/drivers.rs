//! The built-in drivers, for [`EngineBuilder::driver`](crate::EngineBuilder::driver), and the built-in
//! transports, for [`NetworkBuilder::transport`](crate::NetworkBuilder::transport).

#[cfg(feature = "fabric")]
pub use wd_driver_fabric::Fabric;
#[cfg(feature = "shm")]
pub use wd_driver_shm::Shm;
#[cfg(feature = "idxd")]
pub use wd_drivers::Dsa;
#[cfg(feature = "hisi")]
pub use wd_drivers::Udma;
pub use wd_drivers::{CpuCopy, CpuSum};
