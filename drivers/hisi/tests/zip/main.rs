//! The driver on the device model, checked against libdeflate.

mod blocks;
mod devices;
mod faults;
mod framing;
mod queues;
mod rig;
mod scatter;
mod streams;
mod udma;
