//! A Rust device behind a `wd_device`.

use std::{
    any::Any,
    ffi::{CString, c_void},
    ptr,
    sync::Arc,
};

use wd_core::{
    Error, ErrorKind, Result,
    driver::{Capabilities, Compute, Device, QueueDevice},
};

use super::{
    failure,
    operation::{self, UNKNOWN_JOB},
    queue,
};
use crate::{abi, operation::AbiOperation, tables::MAX_RANK};

/// A `wd_device`, and all that it points to.
#[derive(Debug)]
pub(super) struct ExportedDevice {
    table: abi::Device,
    _name: CString,
    _this: Arc<dyn Any + Send + Sync>,
}

// SAFETY: the pointers lead to the other fields and to constants.
unsafe impl Send for ExportedDevice {}

impl ExportedDevice {
    pub(super) fn new<O: AbiOperation>(device: Device<O>) -> Result<Self> {
        let info = device.capabilities().info();
        let name = CString::new(info.name).map_err(|_| {
            Error::new(ErrorKind::InvalidSetting, "a device's name holds a zero byte")
        })?;
        let mut table = abi::Device {
            size: abi::size::<abi::Device>(),
            operation: O::CODE,
            name: name.as_ptr(),
            this: ptr::null_mut(),
            node: info.node.and_then(|node| node.try_into().ok()).unwrap_or(-1),
            rank: info.rank.clamp(0, MAX_RANK as i32) as u32,
            flags: if info.is_simulated { abi::DEVICE_SIMULATED } else { 0 },
            uacce: ptr::null(),
            accepts: None,
            compute: ptr::null(),
            queue: ptr::null(),
        };
        // `Arc<dyn Trait>` is a fat pointer. Wrapping it in a second `Arc` gives a thin pointer for
        // the ABI's `self`.
        let this: Arc<dyn Any + Send + Sync> = match device {
            Device::Compute(device) => {
                table.accepts = Some(accepts::<O, dyn Compute<O>>);
                table.compute = const {
                    &abi::ComputeOps { size: abi::size::<abi::ComputeOps>(), run: Some(run::<O>) }
                };
                Arc::new(device)
            }
            Device::Queue(device) => {
                table.accepts = Some(accepts::<O, dyn QueueDevice<O>>);
                table.queue = const { &queue::ops::<O>() };
                Arc::new(device)
            }
        };
        table.this = Arc::as_ptr(&this).cast_mut().cast();
        Ok(Self { table, _name: name, _this: this })
    }

    pub(super) fn as_ptr(&self) -> *const abi::Device {
        &self.table
    }
}

unsafe extern "C" fn accepts<O: AbiOperation, D: Capabilities<O> + ?Sized>(
    this: *mut c_void,
    kind: *const abi::Job,
    lengths: *mut abi::Lengths,
) -> u32 {
    // SAFETY: the host passes this table's `self`, and the rest as the header says.
    let (device, kind, lengths) = unsafe { (&*this.cast::<Arc<D>>(), &*kind, &mut *lengths) };
    let Some((setup, task)) = O::request(kind) else { return 0 };
    let range = failure::or_log(None, || device.accepts(&setup, task));
    let Some(range) = range.filter(|range| !range.is_empty()) else { return 0 };
    (lengths.shortest, lengths.longest) = range.into_inner();
    1
}

unsafe extern "C" fn run<O: AbiOperation>(
    this: *mut c_void,
    job: *const abi::Job,
    report: *mut abi::Report,
) {
    // SAFETY: the host passes this table's `self`, and the rest as the header says.
    let (device, job, report) =
        unsafe { (&*this.cast::<Arc<dyn Compute<O>>>(), &*job, &mut *report) };
    let result = failure::catch(|| match O::request(job) {
        // SAFETY: the buffers are ours for the call.
        Some((setup, task)) => device.run(unsafe { operation::call(&setup, task, job) }),
        None => Err(UNKNOWN_JOB),
    });
    operation::write_report(report, 0, job.tag, &result);
}
