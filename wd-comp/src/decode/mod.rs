//! Reading streams.

mod decoder;
mod detect;
mod pipe;
mod serial;

pub(crate) use decoder::Decoder;
pub use detect::{Detected, detect};
