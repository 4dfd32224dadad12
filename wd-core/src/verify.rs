//! Checking what a device computed: the setting, and the check that suits any operation.

use std::{cell::Cell, num::NonZeroU32};

use crate::{
    Error, ErrorKind, Operation, Outcome, Result,
    driver::{Call, Compute},
    trusted_var,
};

/// A thread keeps its scratch memory for the next check, up to this size.
const MAX_CACHED_SCRATCH: usize = 4 << 20;

/// How much of what accelerators, plugins and servers produce is checked before anyone gets it.
/// wd's own CPU driver is never checked.
///
/// A wrong result is computed again, and a queue that made it is taken out of service for a while.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verify {
    /// Nothing: they are trusted.
    Never,
    /// One request or stream in this many, starting with the first.
    OneIn(NonZeroU32),
    /// Everything.
    #[default]
    Always,
}

impl Verify {
    /// What applies where a program sets nothing: `Always`, unless `WD_VERIFY` is `never`. Set-uid
    /// programs ignore the variable.
    ///
    /// # Errors
    /// The variable is neither `always` nor `never`.
    pub fn from_env() -> Result<Self> {
        let value = trusted_var("WD_VERIFY").unwrap_or_default();
        let value = value.to_string_lossy();
        match &*value.trim_start_matches('\u{feff}').trim().to_ascii_lowercase() {
            "" | "always" => Ok(Self::Always),
            "never" => Ok(Self::Never),
            _ => Err(Error::with_message(
                ErrorKind::InvalidSetting,
                format!("WD_VERIFY: {value:?}: expected always or never"),
            )),
        }
    }

    /// Whether the result with this number, counted from 0, is checked.
    pub fn includes(self, number: u64) -> bool {
        match self {
            Self::Never => false,
            Self::OneIn(period) => number.is_multiple_of(period.get().into()),
            Self::Always => true,
        }
    }
}

/// Runs `call` again on `reference`, and returns whether the result is the same.
pub(crate) fn matches_rerun<O: Operation>(
    call: Call<'_, O>,
    outcome: &Outcome<O>,
    reference: &dyn Compute<O>,
) -> bool {
    let Call { setup, task, src, dst, stream } = call;
    with_scratch(dst.len(), |scratch| {
        reference.run(Call { setup, task, src, dst: scratch, stream }).is_ok_and(|expected| {
            (expected.consumed, expected.detail) == (outcome.consumed, outcome.detail)
                && scratch.get(..expected.produced) == Some(&dst[..outcome.produced])
        })
    })
}

/// Runs `check` on `len` bytes of scratch memory. Returns `false` if the allocation fails, since
/// the result then cannot be verified.
pub(crate) fn with_scratch(len: usize, check: impl FnOnce(&mut [u8]) -> bool) -> bool {
    thread_local! {
        static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    }
    let mut scratch = SCRATCH.try_with(Cell::take).unwrap_or_default();
    if scratch.try_reserve_exact(len.saturating_sub(scratch.len())).is_err() {
        log::warn!("there is no memory to check a result of {len} bytes");
        return false;
    }
    scratch.resize(len.max(scratch.len()), 0);
    let is_correct = check(&mut scratch[..len]);
    if scratch.len() <= MAX_CACHED_SCRATCH {
        // This fails only during thread exit, in which case the buffer is simply freed.
        let _ = SCRATCH.try_with(|kept| kept.set(scratch));
    }
    is_correct
}
