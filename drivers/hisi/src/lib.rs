//! wd's drivers for two engines of HiSilicon's Kunpeng processors: [`Zip`] for deflate, zlib and
//! gzip, and [`Udma`] for copy and fill.
//!
//! **They have run only on models, never on silicon.**
//!
//! `wd-comp` adds `Zip` to every engine. [`Direct`] uses one queue with no engine at all:
//!
//! ```
//! use wd_core::{Buffer, Request, comp::{Format, Setup, Task}};
//! use wd_driver_hisi::{Direct, Zip};
//! use wd_driver_sim::{Model, Sim};
//!
//! // On a real machine: `Zip::new()`.
//! let zip = Zip::on(Sim::builder().device(Model::new()).build()?);
//! let mut queue = Direct::open(&zip.first_device()?, Setup::new(Format::Gzip), Task::Compress)?;
//! let mut request = Request::compress(vec![7; 4096], Buffer::with_capacity(5000));
//! queue.run(&mut request)?;
//! assert!(request.dst.starts_with(&[0x1f, 0x8b]));
//! # Ok::<(), wd_core::Error>(())
//! ```

mod device;
mod direct;
mod listing;
mod qm;
mod udma;
mod zip;

pub use device::{Zip, ZipDevice};
pub use direct::Direct;
pub use udma::Udma;
