//! Accelerator queues behind Linux's uacce: finding devices, opening queues and mapping them.
//!
//! Drivers reach all of it through [`System`], so that they run unchanged on a model.

mod description;
mod queue;
mod system;

pub use description::Description;
pub use queue::MappedQueue;
pub use system::{Mapping, QueueFile, Region, System, barrier};
