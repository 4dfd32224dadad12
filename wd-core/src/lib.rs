//! What every part of wd shares: buffers, errors, operations and the traits that drivers implement.
//!
//! A driver depends on this crate alone. Programs normally start from an algorithm crate such as
//! `wd-comp`, which re-exports what they need.
//!
//! | Module | Holds |
//! |---|---|
//! | [`driver`] | the traits of a driver, in its two shapes |
//! | [`comp`], [`copy`], [`sum`] | the [`Operation`]s that drivers can offer |
//! | [`uacce`], [`idxd`] | finding and mapping Linux's accelerator queues |
//! | [`link`] | the traits of a transport between processes |
//! | [`wait`] | spinning, sleeping and waking, as all of wd does them |
//! | [`fault`] | places that tests can make fail; the feature `fault-file` reads their rules from YAML |
//! | `logger` | a backend for `log`, with the feature of that name |
//!
//! ```
//! use wd_core::{Buffer, Request, comp::Format};
//!
//! let page = Buffer::from(vec![7; 4096]);
//! let room = Buffer::with_capacity(Format::Gzip.bound(page.len()));
//! let request = Request::compress(page, room).tag(1);
//! assert_eq!(request.src.len(), 4096);
//! ```

// A buffer keeps two flags beside its capacity, and the scheduler's tokens take 64 bits.
#[cfg(not(target_pointer_width = "64"))]
compile_error!("wd needs a 64-bit target");

mod buffer;
pub mod comp;
pub mod copy;
pub mod driver;
mod error;
pub mod fault;
mod fork;
pub mod idxd;
pub mod link;
#[cfg(feature = "logger")]
pub mod logger;
mod operation;
mod privilege;
mod request;
pub mod sum;
mod topology;
pub mod uacce;
mod verify;
pub mod wait;

pub use buffer::{Buffer, BufferPool, BufferPoolBuilder, spare_memory};
pub use error::{Error, ErrorKind, Result};
pub use fork::{ForkCheck, NotInherited, PerProcess};
pub use operation::{OPERATIONS, Operation, OperationNames, Outcome};
pub use privilege::trusted_var;
pub use request::Request;
pub use topology::{Node, Topology};
pub use uacce::root::sysfs_root;
pub use verify::Verify;
