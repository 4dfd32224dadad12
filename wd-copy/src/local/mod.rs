//! Copy and fill within this process.

mod borrowed;
mod chunker;
mod copier;
mod pipeline;

pub use copier::{Copier, CopierBuilder};
