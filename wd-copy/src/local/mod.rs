//! Copy and fill within this process.

mod borrowed;
mod copier;
mod cutter;
mod pipeline;

pub use copier::{Copier, CopierBuilder};
pub use wd_core::copy::{Copying, Task};
#[cfg(feature = "cpu")]
pub use wd_driver_cpu::CpuCopy;
#[cfg(feature = "hisi")]
pub use wd_driver_hisi::Udma;

/// A copy or fill that owns its buffers: `Request::new(Task::COPY, src, dst)`.
pub type Request = wd_core::Request<Copying>;
/// A bounded set of requests in flight.
pub type Channel = wd_sched::Channel<Copying>;
/// A future of a request's completion.
pub type Pending = wd_sched::Pending<Copying>;
/// A finished request.
pub type Completion = wd_sched::Completion<Copying>;
