//! Runs the real `wd` binary in temporary directories.

mod against_gzip;
mod bench;
mod bench_copy;
mod bench_rpc;
mod devices;
mod driver_check;
mod environment;
mod failures;
mod files;
mod flags;
mod gzip_flags;
mod logging;
mod manual;
mod many_files;
mod namespaces;
mod plugins;
mod qm_model;
mod round_trips;
mod running;
mod sandbox;
mod settings;
mod signals;
mod stock_tools;
mod terminals;
mod transfers;
mod vectors;
