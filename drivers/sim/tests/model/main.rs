//! The model, as a minimal driver of its own sees it.

mod client;
mod faults;
mod kernel;
mod rings;
mod udma;
mod violations;
mod zip;
