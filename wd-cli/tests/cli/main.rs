//! Runs the real `wd` binary in temporary directories.

mod bench;
mod devices;
mod environment;
mod failures;
mod files;
mod flags;
mod logging;
mod qm_model;
mod round_trips;
mod sandbox;
mod stock_tools;
