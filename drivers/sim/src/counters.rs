//! What a device has seen.

/// Totals of one device since it was built, closed queues included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Descriptors completed, whatever their status.
    pub descriptors: u64,
    /// Those of them that belonged to a stream.
    pub stateful: u64,
    /// Those of them that used scatter-gather lists, or a table of ranges.
    pub sgl: u64,
    /// Bytes that the UDMA engine copied or filled, or on a null device claimed to.
    pub udma_bytes: u64,
    /// Doorbells that announced requests.
    pub sq_doorbells: u64,
    /// Doorbells that acknowledged completions or asked for an interrupt.
    pub cq_doorbells: u64,
    /// Opens that succeeded.
    pub opens: u64,
    /// Queues that are open or still mapped now.
    pub open_queues: u64,
    /// Destinations overwritten under [`Fault::LateWrite`](crate::Fault::LateWrite).
    pub late_writes: u64,
}

impl Counters {
    pub(crate) fn add_traffic(&mut self, queue: &Self) {
        self.descriptors += queue.descriptors;
        self.stateful += queue.stateful;
        self.sgl += queue.sgl;
        self.udma_bytes += queue.udma_bytes;
        self.sq_doorbells += queue.sq_doorbells;
        self.cq_doorbells += queue.cq_doorbells;
    }
}
