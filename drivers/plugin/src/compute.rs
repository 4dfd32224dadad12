//! A plugin's compute device.
#![allow(unsafe_code)]

use std::{ops::RangeInclusive, sync::Arc};

use wd_core::{
    Outcome, Result,
    driver::{Call, Capabilities, Compute, Device, DeviceInfo},
};

use crate::{
    abi,
    portable::{self, NO_REPORT, Portable},
    tables::{Offer, Padded},
};

/// `NEWER` if the plugin's descriptors are longer than ours.
struct Foreign<const NEWER: bool> {
    offer: Offer,
    run: abi::Run,
}

pub(crate) fn device<O: Portable>(offer: Offer, run: abi::Run) -> Device<O> {
    if (offer.job_size, offer.report_size) == (size_of::<abi::Job>(), size_of::<abi::Report>()) {
        Device::Compute(Arc::new(Foreign::<false> { offer, run }))
    } else {
        Device::Compute(Arc::new(Foreign::<true> { offer, run }))
    }
}

impl<O: Portable, const NEWER: bool> Capabilities<O> for Foreign<NEWER> {
    fn info(&self) -> DeviceInfo {
        self.offer.info.clone()
    }

    fn accepts(&self, setup: &O::Setup, task: O::Task) -> Option<RangeInclusive<usize>> {
        self.offer.accepts::<O>(setup, task)
    }
}

impl<O: Portable, const NEWER: bool> Compute<O> for Foreign<NEWER> {
    fn run(&self, call: Call<'_, O>) -> Result<Outcome<O>> {
        let job = portable::job::<O>(call.setup, call.task, call.src, call.dst);
        let mut report = NO_REPORT;
        if NEWER {
            let (job, mut padded) = (Padded::new(job), Padded::new(report));
            // SAFETY: the buffers are ours for the call, and the descriptors are long enough.
            unsafe { (self.run)(self.offer.this, job.as_ptr(), padded.as_mut_ptr()) };
            report = padded.value;
        } else {
            // SAFETY: as above.
            unsafe { (self.run)(self.offer.this, &job, &mut report) };
        }
        // SAFETY: the header asks for a C string.
        O::checked(&job, unsafe { portable::result(&report) })
    }
}
