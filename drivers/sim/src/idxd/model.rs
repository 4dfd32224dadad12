//! The settings of one simulated DSA or IAA.

/// How many descriptors a device's work queues hold together.
pub(super) const QUEUE_SPACE: u32 = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Dsa,
    Iaa,
}

impl Kind {
    pub(super) fn prefix(self) -> &'static str {
        if self == Self::Dsa { "dsa" } else { "iax" }
    }

    /// The opcodes that the model has.
    pub(super) fn opcodes(self) -> &'static [u8] {
        if self == Self::Dsa { &[0x00, 0x01, 0x03, 0x04, 0x10, 0x11] } else { &[0x00, 0x42, 0x43] }
    }

    pub(super) fn record_len(self) -> usize {
        if self == Self::Dsa { 32 } else { 64 }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct QueueModel {
    pub is_shared: bool,
    pub size: u32,
}

/// What a DSA or an IAA is like. By default it is on node 0, and has one shared work queue of 64 entries
/// that may be mapped, takes transfers of 2 MiB and batches of 32, and stops at absent pages.
#[derive(Clone, Debug)]
#[must_use]
pub struct IdxdModel {
    pub(super) kind: Kind,
    pub(super) node: u32,
    added_queues: Vec<QueueModel>,
    pub(super) max_transfer: u32,
    pub(super) max_batch: u32,
    pub(super) block_on_fault: bool,
    pub(super) may_map: bool,
    pub(super) null: bool,
}

impl IdxdModel {
    fn new(kind: Kind, max_batch: u32) -> Self {
        Self {
            kind,
            node: 0,
            added_queues: Vec::new(),
            max_transfer: 2 << 20,
            max_batch,
            block_on_fault: false,
            may_map: true,
            null: false,
        }
    }

    /// A DSA, which has no-op, batch, move, fill, CRC and copy with CRC.
    pub fn dsa() -> Self {
        Self::new(Kind::Dsa, 32)
    }

    /// An IAA of the first generation, which has no-op, compress, and decompress in one call.
    pub fn iaa() -> Self {
        Self::new(Kind::Iaa, 0)
    }

    /// The NUMA node that it reports.
    pub fn node(self, node: u32) -> Self {
        Self { node, ..self }
    }

    /// Adds a shared work queue, in place of the default one. All together hold at most 128 entries.
    pub fn shared_queue(mut self, size: u32) -> Self {
        self.added_queues.push(QueueModel { is_shared: true, size });
        self
    }

    /// Likewise, a dedicated one.
    pub fn dedicated_queue(mut self, size: u32) -> Self {
        self.added_queues.push(QueueModel { is_shared: false, size });
        self
    }

    /// The longest transfer of a descriptor: a power of two.
    pub fn max_transfer(self, max_transfer: u32) -> Self {
        Self { max_transfer, ..self }
    }

    /// A DSA's largest batch. With 0 the kernel hides and refuses batches, as it does on Sapphire Rapids.
    pub fn max_batch(self, max_batch: u32) -> Self {
        Self { max_batch, ..self }
    }

    /// Whether descriptors may ask it to wait for absent pages.
    pub fn block_on_fault(self, block_on_fault: bool) -> Self {
        Self { block_on_fault, ..self }
    }

    /// With `false`, mapping a portal gives `EPERM`, as it does to a program without `CAP_SYS_RAWIO`.
    pub fn may_map(self, may_map: bool) -> Self {
        Self { may_map, ..self }
    }

    /// A null device has no thread, touches no payload, and reports success at once. Its results are wrong.
    pub fn null(self, null: bool) -> Self {
        Self { null, ..self }
    }

    pub(super) fn queues(&self) -> &[QueueModel] {
        if self.added_queues.is_empty() {
            &[QueueModel { is_shared: true, size: 64 }]
        } else {
            &self.added_queues
        }
    }

    pub(super) fn validation_error(&self) -> Option<String> {
        let mut sizes = self.queues().iter().map(|queue| u64::from(queue.size));
        if sizes.clone().sum::<u64>() > QUEUE_SPACE.into() || sizes.any(|size| size == 0) {
            Some(format!("its queues need an entry each, and have {QUEUE_SPACE} in all"))
        } else if !self.max_transfer.is_power_of_two() {
            Some(format!("max_transfer is {}, but must be a power of two", self.max_transfer))
        } else if self.max_batch > if self.kind == Kind::Dsa { 1024 } else { 0 } {
            Some(format!(
                "max_batch is {}, but a DSA's is at most 1024 and an IAA's 0",
                self.max_batch
            ))
        } else {
            None
        }
    }
}
