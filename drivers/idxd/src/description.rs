//! What sysfs says about a device and its work queues.

use crate::layout::opcode;

/// The two accelerators behind idxd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// The Data Streaming Accelerator.
    Dsa,
    /// The In-Memory Analytics Accelerator.
    Iaa,
}

impl Kind {
    /// The name of wd's driver for it.
    pub fn driver(self) -> &'static str {
        match self {
            Self::Dsa => "dsa",
            Self::Iaa => "iaa",
        }
    }

    /// What the kernel calls it.
    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::Dsa => "dsa",
            Self::Iaa => "iax",
        }
    }

    /// The kind and the number of the device with this name.
    pub(crate) fn of(name: &str) -> Option<(Self, u32)> {
        let number = |kind: Self| Some((kind, name.strip_prefix(kind.prefix())?.parse().ok()?));
        number(Self::Dsa).or_else(|| number(Self::Iaa))
    }

    /// The operations that wd uses, with their names.
    pub(crate) fn operations(self) -> &'static [(u8, &'static str)] {
        match self {
            Self::Dsa => &[
                (opcode::MOVE, "copy"),
                (opcode::FILL, "fill"),
                (opcode::CRC, "crc32c"),
                (opcode::COPY_WITH_CRC, "copy+crc32c"),
            ],
            Self::Iaa => &[(opcode::COMPRESS, "compress"), (opcode::DECOMPRESS, "decompress")],
        }
    }
}

/// A device that has a work queue for programs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// Such as `dsa0` or `iax1`.
    pub name: String,
    /// Which accelerator it is.
    pub kind: Kind,
    /// Its generation: 0x100 or 0x200.
    pub version: u32,
    /// Its NUMA node, if known.
    pub node: Option<u32>,
    /// The work queues that wd may use, the shared ones first.
    pub queues: Vec<QueueDescription>,
    pub(crate) has_cache_control: bool,
}

impl Description {
    /// The names of the operations that wd can run on it.
    pub fn algorithms(&self) -> Vec<&'static str> {
        let is_offered = |opcode| self.queues.iter().any(|queue| queue.allows(opcode));
        self.kind.operations().iter().filter(|it| is_offered(it.0)).map(|it| it.1).collect()
    }
}

/// An enabled work queue of the type `user`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QueueDescription {
    /// Such as `wq0.0`.
    pub name: String,
    /// Whether many may have it open. A dedicated one has one opener at a time.
    pub is_shared: bool,
    /// How many descriptors it holds.
    pub size: u32,
    /// The most bytes of one descriptor.
    pub max_transfer: u32,
    /// The most descriptors of one batch, or 0 if it takes no batches.
    pub max_batch: u32,
    /// Whether the device may wait for an absent page, and need not stop at it.
    pub blocks_on_fault: bool,
    /// Bit *n* is opcode *n*.
    pub(crate) opcodes: u128,
}

impl QueueDescription {
    pub(crate) fn allows(&self, opcode: u8) -> bool {
        self.opcodes >> opcode & 1 == 1
    }
}
