//! Running compute devices asynchronously: the worker threads, and the adapter that makes a queue
//! of a function.

mod adapter;
mod workers;

pub(crate) use adapter::Adapter;
pub(crate) use workers::{Stock, Workers};
