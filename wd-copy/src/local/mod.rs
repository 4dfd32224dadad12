//! Copy and fill within this process.

mod borrowed;
mod copier;
mod cutter;
mod pipeline;

pub use copier::{Copier, CopierBuilder};
