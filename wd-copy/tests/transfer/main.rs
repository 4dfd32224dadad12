//! Transfers over shared memory, and over libfabric where it is installed.

mod callbacks;
mod endings;
#[cfg(all(feature = "cpu", feature = "hisi"))]
mod engines;
mod keys;
mod memory;
mod moving;
mod privacy;
mod ranges;
mod rig;
mod scripted;
mod wire_tap;
