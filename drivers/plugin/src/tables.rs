//! Reading a plugin's tables, and refusing those that break the ABI.
#![allow(unsafe_code)]

use std::{
    ffi::{c_char, c_void},
    mem::MaybeUninit,
    ops::RangeInclusive,
    ptr,
};

use wd_core::driver::{DeviceClass, DeviceInfo};
use wd_core::wait::lock::Mutex;

use crate::{abi, marshal, operation::AbiOperation, text};

const MAX_DEVICES: u32 = 1024;
pub(crate) const MAX_RANK: u32 = 1000;
/// The most that a job or a result may ever grow to.
pub(crate) const MAX_DESCRIPTOR_SIZE: usize = 256;

static HOST: abi::Host =
    abi::Host { size: abi::size::<abi::Host>(), abi_version: abi::VERSION, log };

/// A value, or how the plugin breaks the ABI.
type AbiResult<T> = Result<T, String>;

/// A plugin's `wd_device`, validated and copied.
#[derive(Clone, Debug)]
pub(crate) struct DeviceEntry {
    pub(crate) operation: u32,
    pub(crate) info: DeviceInfo,
    pub(crate) this: *mut c_void,
    pub(crate) accepts: abi::Accepts,
    pub(crate) shape: DeviceOps,
    pub(crate) job_size: usize,
    pub(crate) report_size: usize,
}

// SAFETY: the ABI lets any thread use a device's `self`.
unsafe impl Send for DeviceEntry {}
// SAFETY: as above.
unsafe impl Sync for DeviceEntry {}

#[derive(Clone, Copy, Debug)]
pub(crate) enum DeviceOps {
    Compute(abi::Run),
    Queue { ops: QueueOps, claim: Option<&'static str> },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct QueueOps {
    pub(crate) open: abi::Open,
    pub(crate) submit: abi::Submit,
    pub(crate) reap: abi::Reap,
    pub(crate) arm: Option<abi::Arm>,
    pub(crate) quiesce: abi::Quiesce,
    pub(crate) close: abi::Close,
}

impl DeviceEntry {
    pub(crate) fn accepts<O: AbiOperation>(
        &self,
        setup: &O::Setup,
        task: O::Task,
    ) -> Option<RangeInclusive<usize>> {
        if !O::is_representable(setup, task) {
            return None;
        }
        let kind = Padded::new(O::job_template(setup, task));
        let size = abi::size::<abi::Lengths>();
        let mut lengths = Padded::new(abi::Lengths { size, shortest: 0, longest: usize::MAX });
        // SAFETY: the arguments are as the header says.
        let answer = unsafe { (self.accepts)(self.this, kind.as_ptr(), lengths.as_mut_ptr()) };
        let lengths = lengths.value.shortest..=lengths.value.longest;
        (answer == abi::YES && !lengths.is_empty()).then_some(lengths)
    }
}

/// A struct with zeros behind it, for a plugin whose header has a longer one.
#[repr(C)]
pub(crate) struct Padded<T> {
    pub(crate) value: T,
    tail: [u8; MAX_DESCRIPTOR_SIZE],
}

impl<T> Padded<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value, tail: [0; MAX_DESCRIPTOR_SIZE] }
    }

    pub(crate) fn as_ptr(&self) -> *const T {
        ptr::from_ref(self).cast()
    }

    pub(crate) fn as_mut_ptr(&mut self) -> *mut T {
        ptr::from_mut(self).cast()
    }
}

/// Returns the plugin's name and devices.
///
/// # Safety
/// `entry` must keep the header's rules about pointers.
pub(crate) unsafe fn read(entry: abi::Entry) -> AbiResult<(&'static str, Vec<DeviceEntry>)> {
    // The header promises plugins that loads do not overlap.
    static LOADING: Mutex<()> = Mutex::new(());
    let _guard = LOADING.lock();
    // SAFETY: our caller's promise.
    let table = unsafe { entry(&HOST) };
    if table.is_null() {
        let host = abi::VERSION;
        return Err(format!("its entry point returned null to a host of ABI version {host}"));
    }
    // SAFETY: every version's table starts with its size and version.
    match unsafe { table.cast::<[u32; 2]>().read() }[1] {
        0 => return Err("its ABI version is 0".into()),
        1..=abi::VERSION => {}
        newer => {
            let host = abi::VERSION;
            return Err(format!(
                "it needs ABI version {newer}, and this wd has {host}; upgrade wd"
            ));
        }
    }
    // SAFETY: our caller's promise covers the table and all that it points to.
    unsafe {
        let plugin = read_versioned("wd_plugin", table, 32)?;
        let name = text::name("its name", plugin.name)?;
        let probe = required("wd_plugin.probe", plugin.probe)?;
        check_stride::<abi::Job>("job_size", plugin.job_size)?;
        check_stride::<abi::Report>("result_size", plugin.result_size)?;
        let mut device_entries = Vec::new();
        for index in 0..=MAX_DEVICES {
            let (mut device, mut cause) = (ptr::null(), ptr::null());
            let device_entry = match probe(index, &mut device, &mut cause) {
                abi::END => return Ok((name, device_entries)),
                abi::OK if is_of_unknown_operation(device) => continue,
                abi::OK => device_entry(name, &plugin, device),
                status => {
                    Err(format!("the probe failed: {}", marshal::error(status, cause).cause()))
                }
            };
            device_entries.push(device_entry.map_err(|cause| format!("device {index}: {cause}"))?);
        }
    }
    Err(format!("it lists more than {MAX_DEVICES} devices; probe must end with WD_END"))
}

/// # Safety
/// As for [`read`].
unsafe fn device_entry(
    driver: &'static str,
    plugin: &abi::Plugin,
    device: *const abi::Device,
) -> AbiResult<DeviceEntry> {
    // SAFETY: our caller's promise.
    let device = unsafe { read_versioned("wd_device", device, 72) }?;
    // SAFETY: as above.
    let (name, shape) = unsafe { (text::name("its name", device.name)?, shape(&device)?) };
    if device.rank > MAX_RANK {
        return Err(format!("its rank {} is above {MAX_RANK}", device.rank));
    }
    let is_compute = matches!(shape, DeviceOps::Compute(_));
    let class = if is_compute { DeviceClass::Cpu } else { DeviceClass::Hardware };
    let mut info = DeviceInfo::new(driver, name, class);
    info.node = device.node.try_into().ok();
    info.rank = device.rank as i32;
    info.is_simulated = device.flags & abi::DEVICE_SIMULATED != 0;
    Ok(DeviceEntry {
        operation: device.operation,
        info,
        this: device.this,
        accepts: required("wd_device.accepts", device.accepts)?,
        shape,
        job_size: plugin.job_size as usize,
        report_size: plugin.result_size as usize,
    })
}

/// # Safety
/// As for [`read`].
unsafe fn shape(device: &abi::Device) -> AbiResult<DeviceOps> {
    if device.compute.is_null() == device.queue.is_null() {
        return Err("exactly one of wd_device.compute and wd_device.queue must be set".into());
    }
    let claim = (!device.uacce.is_null()).then(|| {
        // SAFETY: our caller's promise.
        unsafe { text::name("wd_device.uacce", device.uacce) }
    });
    if device.queue.is_null() {
        if claim.is_some() {
            return Err("only the queue shape can claim a uacce device".into());
        }
        // SAFETY: our caller's promise.
        let ops = unsafe { read_versioned("wd_compute_ops", device.compute, 16) }?;
        return Ok(DeviceOps::Compute(required("wd_compute_ops.run", ops.run)?));
    }
    // SAFETY: our caller's promise.
    let ops = unsafe { read_versioned("wd_queue_ops", device.queue, 56) }?;
    let ops = QueueOps {
        open: required("wd_queue_ops.open", ops.open)?,
        submit: required("wd_queue_ops.submit", ops.submit)?,
        reap: required("wd_queue_ops.reap", ops.reap)?,
        arm: ops.arm,
        quiesce: required("wd_queue_ops.quiesce", ops.quiesce)?,
        close: required("wd_queue_ops.close", ops.close)?,
    };
    Ok(DeviceOps::Queue { ops, claim: claim.transpose()? })
}

/// Such a device may have a shape that we do not know either.
///
/// # Safety
/// As for [`read`].
unsafe fn is_of_unknown_operation(device: *const abi::Device) -> bool {
    // SAFETY: every version's device starts with its size and operation.
    let start = unsafe { device.cast::<[u32; 2]>().as_ref() };
    start.is_some_and(|&[_, operation]| abi::is_later_operation(operation))
}

/// Reads a struct that may be longer than ours, or as short as `min_size`, its size in the first
/// release.
///
/// # Safety
/// `table` must be null, or point to as many bytes as its first field says. Zero must be valid for
/// each field of `T`.
unsafe fn read_versioned<T>(name: &str, table: *const T, min_size: u32) -> AbiResult<T> {
    // SAFETY: our caller's promise.
    let &size = unsafe { table.cast::<u32>().as_ref() }.ok_or(format!("its {name} is null"))?;
    if size < min_size {
        return Err(format!("{name}.size is {size}, not at least {min_size}"));
    }
    let (mut ours, len) = (MaybeUninit::<T>::zeroed(), size_of::<T>().min(size as usize));
    // SAFETY: both have `len` bytes, and the rest is zero.
    unsafe {
        ptr::copy_nonoverlapping(table.cast::<u8>(), ours.as_mut_ptr().cast(), len);
        Ok(ours.assume_init())
    }
}

// Before either struct grows, `StridedArray` must support the shorter structs of released plugins.
const _: () = assert!(size_of::<abi::Job>() == 56 && size_of::<abi::Report>() == 48);

fn check_stride<T>(field: &str, size: u32) -> AbiResult<()> {
    let least = size_of::<T>();
    if size.is_multiple_of(8) && (least..=MAX_DESCRIPTOR_SIZE).contains(&(size as usize)) {
        return Ok(());
    }
    Err(format!(
        "wd_plugin.{field} is {size}, not a multiple of 8 from {least} to {MAX_DESCRIPTOR_SIZE}"
    ))
}

fn required<F>(name: &str, function: Option<F>) -> AbiResult<F> {
    function.ok_or_else(|| format!("{name} is null"))
}

unsafe extern "C" fn log(level: u32, message: *const c_char) {
    let level = match level {
        abi::LOG_ERROR => log::Level::Error,
        abi::LOG_WARN => log::Level::Warn,
        abi::LOG_INFO => log::Level::Info,
        _ => log::Level::Debug,
    };
    // The user's logger must not unwind into the plugin.
    let _ = std::panic::catch_unwind(|| {
        // SAFETY: the header asks for a C string.
        log::log!(level, "{}", unsafe { text::line(message) }.unwrap_or_default());
    });
}
