//! wd's drivers for two accelerators of Intel's Xeon processors: [`Dsa`] for copy and fill, [`DsaSum`] for CRC-32C, and
//! [`Iaa`] for deflate, zlib and gzip.
//!
//! **They have run only on a model, never on silicon.**
//!
//! On x86-64, `wd-comp`, `wd-copy` and `wd-sum` add them to every engine. [`devices`] tells what a
//! machine has, and why a device cannot be used:
//!
//! ```
//! use wd_driver_sim::{IdxdModel, IdxdSim};
//!
//! // On a real machine: `wd_core::idxd::Kernel::new()`.
//! let system = IdxdSim::builder().device(IdxdModel::dsa()).build()?;
//! for device in wd_driver_idxd::devices(&system) {
//!     match device.and_then(|device| device.try_queues(&system).map(|_| device)) {
//!         Ok(device) => println!("{} offers {:?}", device.name, device.algorithms()),
//!         Err(obstacle) => println!("{obstacle}"),
//!     }
//! }
//! # Ok::<(), wd_core::Error>(())
//! ```

mod description;
mod device;
mod discovery;
mod dsa;
mod iaa;
mod layout;
mod node;
mod obstacle;
mod pages;
mod queue;
mod setup;
mod work_queue;

pub use description::{Description, Kind, QueueDescription};
pub use discovery::{absence, devices};
pub use dsa::{Dsa, DsaSum};
pub use iaa::Iaa;
pub use node::Submission;
pub use obstacle::Obstacle;
