//! The settings of one simulated device.

use std::time::Duration;

use crate::qm::MAX_QUEUES;

const MAX_DEPTH: u32 = 32768;

/// What a device is like. The default is an instant v3 device on node 0 that really compresses,
/// with 64 queues of 1024 entries.
#[derive(Clone, Debug)]
#[must_use]
pub struct Model {
    pub(crate) api: u32,
    pub(crate) node: Option<u32>,
    pub(crate) queues: u32,
    pub(crate) depth: u32,
    pub(crate) null: bool,
    pub(crate) sva: bool,
    pub(crate) old_kernel: bool,
    pub(crate) stateless_end_status: bool,
    pub(crate) stateless_last_block: bool,
    pub(crate) udma: bool,
    pub(crate) kernel_rejects_udma: bool,
    nanos_per_request: u64,
    bytes_per_second: u64,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            api: 3,
            node: Some(0),
            queues: 64,
            depth: 1024,
            null: false,
            sva: true,
            old_kernel: false,
            stateless_end_status: false,
            stateless_last_block: true,
            udma: false,
            kernel_rejects_udma: false,
            nanos_per_request: 0,
            bytes_per_second: 0,
        }
    }
}

impl Model {
    /// The default device.
    pub fn new() -> Self {
        Self::default()
    }

    /// The queue interface's version. 2 has no raw deflate, and anything above 3 behaves as 3.
    pub fn api(self, api: u32) -> Self {
        Self { api, ..self }
    }

    /// The NUMA node that it reports.
    pub fn node(self, node: u32) -> Self {
        Self { node: Some(node), ..self }
    }

    /// Reports no NUMA node, as on a machine whose firmware names none.
    pub fn unknown_node(self) -> Self {
        Self { node: None, ..self }
    }

    /// How many queues can be open at once: up to 1024.
    pub fn queues(self, queues: u32) -> Self {
        Self { queues, ..self }
    }

    /// Entries in each ring: 2 to 32768. A queue holds one request fewer.
    pub fn depth(self, depth: u32) -> Self {
        Self { depth, ..self }
    }

    /// Makes a request take `per_request`, plus its input at `bytes_per_second` (0 for no limit).
    /// Each queue serves its own requests in order, whatever the others do.
    pub fn service(self, per_request: Duration, bytes_per_second: u64) -> Self {
        Self { nanos_per_request: nanos(per_request), bytes_per_second, ..self }
    }

    /// A null device has no thread and touches no payload. It claims to have consumed all input,
    /// and to have produced as much, or what fits.
    pub fn null(self, null: bool) -> Self {
        Self { null, ..self }
    }

    /// Whether it takes virtual addresses. Starting a queue on one that does not is a violation.
    pub fn sva(self, sva: bool) -> Self {
        Self { sva, ..self }
    }

    /// An old kernel refuses the ioctl that tells the rings' depth.
    pub fn old_kernel(self, old_kernel: bool) -> Self {
        Self { old_kernel, ..self }
    }

    /// Ends a stateless decompression with the status of a finished stream instead of plain
    /// success. Which of them silicon gives is not public, so a driver should take both.
    pub fn stateless_end_status(self, stateless_end_status: bool) -> Self {
        Self { stateless_end_status, ..self }
    }

    /// Whether a stateless decompression sets the last-block bit of its status, as it does by default.
    /// Neither Linux nor UADK reads it there, so a driver should not.
    pub fn stateless_last_block(self, stateless_last_block: bool) -> Self {
        Self { stateless_last_block, ..self }
    }

    /// Adds the UDMA engine, which copies and fills. The device then lists `udma`.
    pub fn udma(self, udma: bool) -> Self {
        Self { udma, ..self }
    }

    /// The kernel refuses UDMA's queue type with `EINVAL`, as Linux 6.12 does, even if the device
    /// lists the engine.
    pub fn kernel_rejects_udma(self, kernel_rejects_udma: bool) -> Self {
        Self { kernel_rejects_udma, ..self }
    }

    /// The reason why these settings are invalid, if they are.
    pub(crate) fn validation_error(&self) -> Option<String> {
        let Self { api, queues, depth, .. } = *self;
        if api < 2 {
            Some(format!("api is {api}, but the model starts at 2"))
        } else if queues > MAX_QUEUES {
            Some(format!("queues is {queues}, but a doorbell can name only {MAX_QUEUES}"))
        } else if !(2..=MAX_DEPTH).contains(&depth) {
            Some(format!("depth is {depth}, but must be from 2 to {MAX_DEPTH}"))
        } else {
            None
        }
    }

    #[inline]
    pub(crate) fn takes_time(&self) -> bool {
        self.nanos_per_request | self.bytes_per_second != 0
    }

    pub(crate) fn service_nanos(&self, input_len: u32) -> u64 {
        let transfer = (u64::from(input_len) * 1_000_000_000).checked_div(self.bytes_per_second);
        self.nanos_per_request.saturating_add(transfer.unwrap_or(0))
    }
}

/// `duration` in nanoseconds, or the most that fit.
pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
