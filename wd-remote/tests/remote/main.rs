//! Servers and drivers in one process, over shared memory.

mod driver;
mod rig;
mod sharing;
