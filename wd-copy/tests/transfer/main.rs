//! Transfers over shared memory, and over libfabric where it is installed.

mod callbacks;
mod endings;
mod keys;
mod moving;
mod privacy;
mod rig;
mod scripted;
mod wire_tap;
