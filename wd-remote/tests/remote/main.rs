//! Servers and drivers in one process, over shared memory.

mod checksums;
mod driver;
mod groups;
mod rig;
mod sharing;
