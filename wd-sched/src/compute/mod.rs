//! Running compute devices asynchronously: the worker threads, and the adapter that makes a queue
//! of a function.

mod adapter;
mod checks;
mod numa;
mod tasks;
mod team;
mod workers;

pub(crate) use adapter::Adapter;
pub(crate) use checks::{Check, Checks};
pub(crate) use numa::Teams;
pub(crate) use tasks::Tasks;
pub use team::Team;
pub(crate) use workers::{JobSource, WorkerPool};
