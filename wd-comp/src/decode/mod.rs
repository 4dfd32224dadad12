//! Reading streams.

mod decoder;
mod detect;
mod pipe;

pub(crate) use decoder::Decoder;
pub use detect::{Detected, detect};
