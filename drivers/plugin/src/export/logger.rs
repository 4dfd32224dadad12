//! A plugin has its own copy of the `log` crate. This passes its records to the host.

use std::{cell::Cell, sync::OnceLock};

use log::{Level, LevelFilter, Log, Metadata, Record};

use super::failure;
use crate::abi;

struct Forwarder(abi::Host);

pub(super) fn forward_to(host: &abi::Host) {
    static FORWARDER: OnceLock<Forwarder> = OnceLock::new();
    if log::set_logger(FORWARDER.get_or_init(|| Forwarder(*host))).is_ok() {
        log::set_max_level(LevelFilter::Debug);
    }
}

impl Log for Forwarder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= Level::Debug
    }

    fn log(&self, record: &Record<'_>) {
        thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
        let level = match record.level() {
            Level::Error => abi::LOG_ERROR,
            Level::Warn => abi::LOG_WARN,
            Level::Info => abi::LOG_INFO,
            Level::Debug => abi::LOG_DEBUG,
            Level::Trace => return,
        };
        let mut message = Vec::new();
        failure::write_c_string(&mut message, &record.args().to_string());
        // Prevent recursion: a host that shares our copy of `log` would pass the record back to
        // this logger.
        if !IS_INSIDE.replace(true) {
            // SAFETY: the host lasts for ever, and takes a C string from any thread.
            unsafe { (self.0.log)(level, message.as_ptr().cast()) };
            IS_INSIDE.set(false);
        }
    }

    fn flush(&self) {}
}
