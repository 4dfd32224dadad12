//! Models of accelerators, with faults, for tests: [`Sim`] of HiSilicon's ZIP, and [`IdxdSim`] of Intel's DSA
//! and IAA.
//!
//! A [`Sim`] is a [`System`](wd_core::uacce::System), so the real driver runs on it unchanged. It
//! compresses for real on a thread of its own, or, as a [null](Model::null) device, only lets time
//! pass. It records every rule of the interface that a driver breaks.
//!
//! ```
//! use wd_core::uacce::{MappedQueue, System};
//! use wd_driver_sim::{Fault, Model, Sim};
//!
//! let sim = Sim::builder().device(Model::new().node(1).queues(4)).build()?;
//! let zip = sim.devices().remove(0)?;
//! assert_eq!((zip.name.as_str(), zip.node), ("hisi_zip-0", Some(1)));
//!
//! sim.device(0).inject(Fault::BusyOpen { times: 1 });
//! assert!(MappedQueue::open(&sim, &zip).is_err());
//! let queue = MappedQueue::open(&sim, &zip)?;
//! assert_eq!(sim.device(0).counters().open_queues, 1);
//!
//! drop(queue);
//! assert_eq!(sim.device(0).counters().open_queues, 0);
//! assert!(sim.violations().is_empty());
//! # Ok::<(), wd_core::Error>(())
//! ```
//!
//! The models follow what public drivers expect of the devices. They have never been compared with
//! silicon.

mod counters;
mod device;
mod dma;
mod engine;
mod fault;
mod idxd;
mod late;
mod model;
mod qm;
mod sim;
mod udma;
mod violations;
mod worker;
mod zip;

pub use counters::Counters;
pub use fault::Fault;
pub use idxd::{IdxdCounters, IdxdDevice, IdxdFault, IdxdModel, IdxdSim, IdxdSimBuilder};
pub use model::Model;
pub use sim::{Sim, SimBuilder, SimDevice};
