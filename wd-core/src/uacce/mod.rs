//! Accelerator queues behind Linux's uacce: finding devices, opening queues and mapping them.
//!
//! Drivers reach all of it through [`System`], so that they run unchanged on a model.

mod description;
mod discovery;
mod file;
mod kernel;
mod obstacle;
mod queue;
mod removal;
pub(crate) mod root;
mod system;

pub use description::{Description, driver_of};
pub(crate) use discovery::read_attribute;
pub use kernel::Kernel;
pub use obstacle::{Obstacle, ObstacleKind, diagnose};
pub use queue::MappedQueue;
pub use system::{Mapping, QueueFile, Region, System, barrier};
