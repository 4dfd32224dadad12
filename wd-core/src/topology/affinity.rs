//! Which CPU a thread runs on, and which it may run on.
#![allow(unsafe_code)]

use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    unistd::Pid,
};

const THIS_THREAD: Pid = Pid::from_raw(0);

/// The caller's CPU, or `u32::MAX` if the kernel does not say.
#[inline]
pub(super) fn current_cpu() -> u32 {
    // SAFETY: the call takes no argument. nix's wrapper is not inlined, and this runs per request.
    unsafe { libc::sched_getcpu() as u32 }
}

/// The CPUs that the process was given. It is empty if the kernel does not say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct AllowedCpus(Vec<u32>);

impl AllowedCpus {
    /// The caller may be pinned already, so the main thread's CPUs count as well.
    pub(super) fn now() -> Self {
        let sets = [Pid::this(), THIS_THREAD].map(sched_getaffinity);
        let is_allowed = |cpu| sets.iter().flatten().any(|set| set.is_set(cpu) == Ok(true));
        Self((0..CpuSet::count()).filter(|&cpu| is_allowed(cpu)).map(|cpu| cpu as u32).collect())
    }

    pub(super) fn cpus(self) -> Vec<u32> {
        self.0
    }

    /// Fails with `EINVAL` if none of `cpus` is allowed. The kernel applies the cpuset.
    pub(super) fn pin_thread(&self, cpus: &[u32]) -> nix::Result<()> {
        let mut set = CpuSet::new();
        for &cpu in cpus.iter().filter(|&&cpu| (cpu as usize) < CpuSet::count()) {
            if self.0.is_empty() || self.0.binary_search(&cpu).is_ok() {
                set.set(cpu as usize)?;
            }
        }
        sched_setaffinity(THIS_THREAD, &set)
    }
}
