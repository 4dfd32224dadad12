//! The rules' names.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! rules {
    ($($(#[$meaning:meta])* $rule:ident = $name:literal,)*) => {
        /// One thing that a driver must do.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Rule {
            $($(#[$meaning])* #[serde(rename = $name)] $rule,)*
        }

        impl Rule {
            /// Every rule, in the order of a report.
            pub const ALL: &[Self] = &[$(Self::$rule),*];

            /// The name that reports show.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$rule => $name,)*
                }
            }
        }
    };
}

rules! {
    /// The plugin loads, it has a device, and each device is usable.
    Load = "load",
    /// The device does some job.
    Works = "works",
    /// An independent decoder reads what it compresses.
    Compress = "compress",
    /// It reads what an independent encoder wrote.
    Decompress = "decompress",
    /// Its chunks stand alone, join, and carry the right checksum.
    Chunks = "chunks",
    /// A copy has the bytes of its source.
    Copy = "copy",
    /// A fill puts its byte in all of the destination.
    Fill = "fill",
    /// A copy that is asked for a checksum reports the right one.
    CopySum = "copy-sum",
    /// A checksum is the one that an independent implementation computes.
    Sum = "sum",
    /// So is one that continues from an earlier value.
    Continued = "continued",
    /// Empty input and empty streams work.
    Empty = "empty",
    /// The bound is room enough to compress, and the output's size for any other task.
    ExactRoom = "exact-room",
    /// Too little room is reported as such.
    ShortRoom = "short-room",
    /// Damaged or truncated input never succeeds with wrong bytes.
    Damage = "damage",
    /// A wrong checksum in the input is noticed.
    Checksums = "checksums",
    /// Several members are decoded whole, or declined.
    Members = "members",
    /// Nothing is written outside the destination.
    Guards = "guards",
    /// The source is never written.
    Source = "source",
    /// The reported lengths are true.
    Lengths = "lengths",
    /// A queue holds as many jobs as its depth.
    FullQueue = "full-queue",
    /// A queue takes and reports jobs in batches of any size.
    Batches = "batches",
    /// Each job is reported exactly once, with its tag.
    Once = "once",
    /// A reported job's memory is left alone.
    LateWrite = "late-write",
    /// The descriptor from `arm` wakes a sleeper.
    Wake = "wake",
    /// Nothing is written once `quiesce` has answered true.
    Quiesce = "quiesce",
    /// Many threads use the device at once.
    Threads = "threads",
    /// A queue works on whichever thread calls it.
    MovedQueue = "moved-queue",
    /// The plugin refuses tasks and formats that it cannot know.
    UnknownTasks = "unknown-tasks",
    /// A process that has used the plugin ends cleanly.
    Exit = "exit",
}

impl Rule {
    /// Whether it is checked for each device, whatever its operation.
    pub(crate) fn is_for_every_device(self) -> bool {
        use Rule::*;
        let of_jobs = matches!(self, Works | Empty | Guards | Source | Lengths | Threads);
        of_jobs
            || matches!(self, FullQueue | Batches | Once | LateWrite | Wake | Quiesce | MovedQueue)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
