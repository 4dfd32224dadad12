//! What the process holds between two rounds.

use std::{fs, time::Duration};

use crate::{check::SoakResult, heap};

#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub at: Duration,
    /// Private memory only. Shared rings become resident gradually, so `shared` counts their full
    /// size instead.
    pub resident: u64,
    pub shared: u64,
    pub heap: u64,
    /// The bytes that wd reports as permanently left to failed devices.
    pub quarantined: u64,
    /// The number of mappings, except those of private memory, which `resident` covers. Each
    /// thread's stack adds one for its guard page.
    pub mappings: u64,
    pub descriptors: u64,
    pub threads: u64,
    /// What the simulated devices have run in this round.
    pub device_requests: u64,
}

impl Sample {
    /// Fills in what the allocator and the kernel know.
    pub fn of_process() -> SoakResult<Self> {
        let heap =
            heap::trim_and_measure().ok_or("measuring the heap needs glibc 2.33 or later")?;
        let status = fs::read_to_string("/proc/self/status")?;
        let maps = fs::read_to_string("/proc/self/maps")?;
        let field = |name| -> SoakResult<u64> {
            let rest = status.lines().find_map(|line| line.strip_prefix(name));
            let number = rest.and_then(|rest| rest.split_whitespace().next());
            Ok(number.ok_or(format!("/proc/self/status has no {name}"))?.parse()?)
        };
        Ok(Self {
            resident: field("RssAnon:")? << 10,
            heap,
            shared: maps.lines().filter_map(shared_bytes).sum(),
            mappings: maps.lines().filter(|line| !is_private_memory(line)).count() as u64,
            descriptors: fs::read_dir("/proc/self/fd")?.count() as u64,
            threads: field("Threads:")?,
            ..Self::default()
        })
    }
}

fn is_private_memory(line: &str) -> bool {
    matches!(Vec::from_iter(line.split_whitespace())[..], [_, "rw-p", _, _, "0"])
}

/// The length of a line of /proc/self/maps, if the mapping is shared.
fn shared_bytes(line: &str) -> Option<u64> {
    let mut words = line.split(['-', ' ']).map(|word| u64::from_str_radix(word, 16).ok());
    let (start, end) = (words.next()??, words.next()??);
    line.split(' ').nth(1)?.ends_with('s').then_some(end - start)
}

#[cfg(all(test, target_env = "gnu"))]
mod tests {
    use std::{fs::File, hint::black_box, sync::Barrier, thread};

    use super::*;

    #[test]
    fn what_is_held_shows() {
        let (before, end) = (Sample::of_process().unwrap(), Barrier::new(61));
        let files = Vec::from_iter((0..60).map(|_| File::open("/dev/null").unwrap()));
        let memory = black_box((vec![1u8; 60 << 20], wd_copy::Region::new(60 << 20).unwrap()));
        let after = thread::scope(|scope| {
            (0..60).for_each(|_| _ = scope.spawn(|| end.wait()));
            let after = Sample::of_process();
            end.wait();
            after.unwrap()
        });
        drop((files, memory));
        // Other tests come and go meanwhile.
        assert!(after.resident > before.resident + (40 << 20));
        assert!(after.shared > before.shared + (40 << 20));
        assert!(after.heap > before.heap + (40 << 20));
        assert!(after.mappings > before.mappings + 40);
        assert!(after.descriptors > before.descriptors + 40);
        assert!(after.threads > before.threads + 40);
    }
}
