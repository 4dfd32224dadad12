//! Servers and drivers in one process, over shared memory.

mod checksums;
mod driver;
mod rig;
mod sharing;
