//! A plugin's compute device.
#![allow(unsafe_code)]

use std::{ops::RangeInclusive, sync::Arc};

use wd_core::{
    Outcome, Result,
    driver::{Call, Capabilities, Compute, Device, DeviceInfo},
};

use crate::{
    abi,
    exact::Expectation,
    marshal::{self, EMPTY_REPORT},
    operation::AbiOperation,
    tables::{DeviceEntry, Padded},
};

/// `NEWER` if the plugin's descriptors are longer than ours.
struct ForeignCompute<const NEWER: bool> {
    device_entry: DeviceEntry,
    run: abi::Run,
}

pub(crate) fn device<O: AbiOperation>(device_entry: DeviceEntry, run: abi::Run) -> Device<O> {
    if (device_entry.job_size, device_entry.report_size)
        == (size_of::<abi::Job>(), size_of::<abi::Report>())
    {
        Device::Compute(Arc::new(ForeignCompute::<false> { device_entry, run }))
    } else {
        Device::Compute(Arc::new(ForeignCompute::<true> { device_entry, run }))
    }
}

impl<O: AbiOperation, const NEWER: bool> Capabilities<O> for ForeignCompute<NEWER> {
    fn info(&self) -> DeviceInfo {
        self.device_entry.info.clone()
    }

    fn accepts(&self, setup: &O::Setup, task: O::Task) -> Option<RangeInclusive<usize>> {
        self.device_entry.accepts::<O>(setup, task)
    }
}

impl<O: AbiOperation, const NEWER: bool> Compute<O> for ForeignCompute<NEWER> {
    fn run(&self, call: Call<'_, O>) -> Result<Outcome<O>> {
        let job = marshal::job::<O>(call.setup, call.task, call.src, call.dst);
        let mut report = EMPTY_REPORT;
        if NEWER {
            let (job, mut padded) = (Padded::new(job), Padded::new(report));
            // SAFETY: the buffers are ours for the call, and the descriptors are long enough.
            unsafe { (self.run)(self.device_entry.this, job.as_ptr(), padded.as_mut_ptr()) };
            report = padded.value;
        } else {
            // SAFETY: as above.
            unsafe { (self.run)(self.device_entry.this, &job, &mut report) };
        }
        // SAFETY: the header asks for a C string.
        let mut result = unsafe { marshal::result(&report) };
        if O::IS_EXACT {
            Expectation::new(call.task, job.src_len, job.dst_len).apply(&mut result)?;
        }
        result
    }
}
