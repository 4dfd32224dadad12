//! The plugin's side of the ABI, for drivers written in Rust. Only [`export!`](crate::export!)
//! uses it.
#![allow(unsafe_code)]

mod device;
mod failure;
mod logger;
mod operation;
mod queue;
#[cfg(test)]
mod tests;

use std::{ffi::CStr, ptr};

use wd_core::wait::lock::Mutex;
use wd_core::{Result, comp::Compression, copy::Copying, driver::Driver, sum::Summing};

use crate::{abi, operation::AbiOperation};
use device::ExportedDevice;

/// Makes a `cdylib` crate a plugin, from any [`Driver`](wd_core::driver::Driver).
///
/// Each driver is named for its operation: `compression`, `copying` or `summing`. There may be several.
///
/// The driver's expression is evaluated, and the driver probed, at each load until that finds
/// devices. Those then last for ever. An error among them fails the load. The expression may use `?`.
///
/// A panic becomes a device failure with the panic's message, so the crate must not be built with
/// `panic = "abort"`. Records of the `log` crate, down to `debug`, go to the host's log.
///
/// ```
/// #![forbid(unsafe_code)]
///
/// wd_driver_plugin::export! { name: "acme", compression: wd_driver_cpu::Cpu }
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! export {
    (name: $name:literal, $($operation:ident: $driver:expr),+ $(,)?) => {
        #[cfg(panic = "abort")]
        ::std::compile_error!("a wd plugin needs panic = \"unwind\", or a panic ends its host");

        /// The plugin's one symbol.
        ///
        /// # Safety
        /// `host` must be as `wd_plugin.h` says.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn wd_plugin_entry(
            host: *const $crate::abi::Host,
        ) -> *const $crate::abi::Plugin {
            let entry = $crate::entry_point!($name, $($operation: $driver),+);
            // SAFETY: our caller's promise.
            unsafe { entry(host) }
        }
    };
}

/// An entry point that has no symbol. `probe` takes no `self`, so each needs a static of its own.
#[doc(hidden)]
#[macro_export]
macro_rules! entry_point {
    ($name:literal, $($operation:ident: $driver:expr),+) => {{
        use $crate::{abi as __abi, export::Export as __Export};
        static __EXPORT: __Export = __Export::new(::std::concat!($name, "\0"), __probe, |listing| {
            $(listing.$operation($driver)?;)+
            ::std::result::Result::Ok(())
        });
        unsafe extern "C" fn __probe(
            index: u32,
            device: *mut *const __abi::Device,
            cause: *mut __abi::Cause,
        ) -> u32 {
            // SAFETY: the host keeps the header's rules.
            unsafe { __EXPORT.probe(index, device, cause) }
        }
        unsafe extern "C" fn __enter(host: *const __abi::Host) -> *const __abi::Plugin {
            // SAFETY: the host keeps the header's rules.
            unsafe { __EXPORT.enter(host) }
        }
        __enter as __abi::Entry
    }};
}

/// A plugin's devices. It has one method for each operation that the macro takes.
#[derive(Debug, Default)]
pub struct Listing(Vec<ExportedDevice>);

impl Listing {
    /// Adds a driver's compression devices.
    pub fn compression(&mut self, driver: impl Driver<Compression>) -> Result<()> {
        self.add(driver)
    }

    /// Adds a driver's devices for copy and fill.
    pub fn copying(&mut self, driver: impl Driver<Copying>) -> Result<()> {
        self.add(driver)
    }

    /// Adds a driver's devices for checksums.
    pub fn summing(&mut self, driver: impl Driver<Summing>) -> Result<()> {
        self.add(driver)
    }

    fn add<O: AbiOperation>(&mut self, driver: impl Driver<O>) -> Result<()> {
        let devices = driver.probe();
        if devices.is_empty()
            && let Some(absence) = driver.explain_absence()
        {
            log::info!("{}", absence.cause());
        }
        for device in devices {
            self.0.push(ExportedDevice::new(device?)?);
        }
        Ok(())
    }
}

/// One plugin's table and devices.
#[derive(Debug)]
pub struct Export {
    table: abi::Plugin,
    list: fn(&mut Listing) -> Result<()>,
    /// It never changes once it has a device.
    listing: Mutex<Listing>,
}

// SAFETY: the table is never written, and points only to constants.
unsafe impl Sync for Export {}

impl Export {
    /// `name` ends with a zero byte, and `probe` calls [`Self::probe`].
    pub const fn new(
        name: &'static str,
        probe: abi::Probe,
        list: fn(&mut Listing) -> Result<()>,
    ) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else {
            panic!("a plugin's name cannot hold a zero byte");
        };
        let table = abi::Plugin {
            size: abi::size::<abi::Plugin>(),
            abi_version: abi::VERSION,
            job_size: abi::size::<abi::Job>(),
            result_size: abi::size::<abi::Report>(),
            name: name.as_ptr(),
            probe: Some(probe),
        };
        Self { table, list, listing: Mutex::new(Listing(Vec::new())) }
    }

    /// The header's `wd_plugin_entry`.
    ///
    /// # Safety
    /// `host` must be as the header says.
    pub unsafe fn enter(&'static self, host: *const abi::Host) -> *const abi::Plugin {
        // SAFETY: our caller's promise.
        match unsafe { host.as_ref() } {
            Some(host) if host.abi_version >= abi::VERSION => {
                logger::forward_to(host);
                &self.table
            }
            _ => ptr::null(),
        }
    }

    /// The header's `probe`.
    ///
    /// # Safety
    /// Both pointers must be valid for writes.
    pub unsafe fn probe(
        &'static self,
        index: u32,
        device: *mut *const abi::Device,
        cause: *mut abi::Cause,
    ) -> u32 {
        let found = failure::catch(|| {
            let mut listing = self.listing.lock();
            if listing.0.is_empty() {
                let mut fresh = Listing::default();
                (self.list)(&mut fresh)?;
                *listing = fresh;
            }
            Ok(listing.0.get(index as usize).map(ExportedDevice::as_ptr))
        });
        match found {
            Ok(None) => abi::END,
            Ok(Some(table)) => {
                // SAFETY: our caller's promise.
                unsafe { device.write(table) };
                abi::OK
            }
            // SAFETY: our caller's promise.
            Err(error) => unsafe { failure::write_status(Err(error), cause) },
        }
    }
}
