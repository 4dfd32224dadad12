//! Chunked, pipelined copies: in memory, between processes and between machines.
//!
//! A [`Copier`] copies within the process. A [`Network`] connects [`Peer`]s.
//!
//! A transfer moves a large buffer in chunks, and tells the receiver of each one as it lands, so that
//! the next stage overlaps with the transfer.
//!
//! ```
//! use wd_copy::{Destination, Network, Region};
//!
//! let (network, uri) = (Network::new()?, format!("shm://front-page-{}", std::process::id()));
//! let mut listener = network.listen(&uri)?;
//! // This would be another process.
//! let sender = std::thread::spawn(move || {
//!     let mut block = Region::new(5 << 20)?;
//!     block.fill(7);
//!     network.connect(&uri)?.send(42, block).wait().result
//! });
//!
//! let destination = Destination::from(Region::new(5 << 20)?).on_chunk(|chunk| {
//!     println!("chunk {} has {} bytes", chunk.index(), chunk.len());
//!     Ok(())
//! });
//! let finished = listener.accept()?.receive(42, destination).wait();
//! assert_eq!(finished.result?.chunks, 3);
//! assert!(finished.regions[0].iter().all(|&byte| byte == 7));
//! sender.join().unwrap()?;
//! # Ok::<(), wd_copy::Error>(())
//! ```

mod chunk;
mod destination;
pub mod drivers;
mod faults;
mod feed;
mod local;
mod net;
mod peer;
mod region;
mod source;
mod transfer;
mod wire;

pub use chunk::{CallbackError, Chunk};
pub use destination::Destination;
pub use feed::Feed;
pub use local::{Copier, CopierBuilder};
pub use net::{Connection, Key, LinkCounters, Listener, Network, NetworkBuilder};
pub use peer::{Exposure, Peer};
pub use region::{PagePool, Region};
pub use source::Source;
pub use transfer::{Canceller, Finished, Summary, Transfer};
pub use wd_core::{
    Buffer, BufferPool, Error, ErrorKind, Result,
    comp::Format,
    copy::{Copying, Task},
    link,
    sum::Algorithm,
};
pub use wd_sched::{
    Custody, Engine, EngineBuilder, Full, Handle, Preference, Priority, Terms, Verify,
};

wd_sched::operation_types!(
    Copying,
    "A copy or fill that owns its buffers: `Request::new(Task::COPY, src, dst)`."
);
