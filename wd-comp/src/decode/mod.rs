//! Reading streams.

mod decoder;
mod detect;
mod pipe;
mod serial;
mod vector;

pub(crate) use decoder::{Decoder, too_much_output};
pub use detect::{Detected, detect};
