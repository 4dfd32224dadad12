//! What the scheduler and the drivers must know about an algorithm.

use std::fmt::Debug;

use crate::driver::{Call, Compute};

/// A family of work that turns a source buffer into a destination buffer, such as compression.
///
/// The scheduler is generic over this trait, so a new algorithm needs no change to it.
pub trait Operation: Debug + Sized + Send + Sync + 'static {
    /// What all requests of one session share, such as format and level.
    type Setup: Debug + Send + Sync;
    /// What each request asks for.
    type Task: Debug + Copy + Send + Sync;
    /// What a finished request reports beside its byte counts.
    type Detail: Debug + Copy + Default + PartialEq + Send + Sync;

    /// One task of each kind. Devices are asked about these once per session, not per request.
    const KINDS: &'static [Self::Task];
    /// The names of the queue types. A hardware queue is opened for one of them.
    const LANES: &'static [&'static str];

    /// The index of `task`'s kind in [`KINDS`](Self::KINDS).
    fn kind(task: Self::Task) -> usize;

    /// The index in [`LANES`](Self::LANES) of the queue type that runs `task`.
    fn lane(task: Self::Task) -> usize;

    /// Whether success may leave input over. If not, a device that says so is wrong.
    fn may_leave_input(task: Self::Task) -> bool;

    /// The length of a success's output, if that is known beforehand.
    #[inline(always)]
    fn output_len(_task: Self::Task, _src_len: usize, _dst_len: usize) -> Option<usize> {
        None
    }

    /// The size of a request in bytes, by which devices' loads and rates are measured.
    #[inline(always)]
    fn size(_task: Self::Task, src_len: usize, _dst_len: usize) -> usize {
        src_len
    }

    /// The most bytes that a device may have to process for a request. It gets time for these before
    /// it counts as hung.
    fn largest_size(_task: Self::Task, src_len: usize, dst_len: usize) -> usize {
        src_len.max(dst_len)
    }

    /// The room in which `task` never gives [`OutputFull`](crate::ErrorKind::OutputFull), if that is
    /// known beforehand. A device that says otherwise has failed.
    fn bound(_setup: &Self::Setup, _task: Self::Task, _src_len: usize) -> Option<usize> {
        None
    }

    /// Whether `outcome`, and the output in `call`'s destination, are right. `reference` is trusted.
    ///
    /// By default the call runs again on `reference`, and the results must be equal. Override it if
    /// there is a cheaper check, or if a task has several right answers.
    ///
    /// For a step of a stream, `call.stream` is not the device's state. It belongs to the check, and
    /// lasts as long as the stream.
    fn verify(
        call: Call<'_, Self>,
        outcome: &Outcome<Self>,
        reference: &dyn Compute<Self>,
    ) -> bool {
        crate::verify::matches_rerun(call, outcome, reference)
    }

    /// Like [`verify`](Self::verify), with the heavy part done by `device`, the accelerator that ran
    /// the call. That is sound only if the check gives it other work, such as the inverse task.
    /// With `false`, `verify` decides.
    fn verify_on_device(
        _call: Call<'_, Self>,
        _outcome: &Outcome<Self>,
        _device: &dyn Compute<Self>,
    ) -> bool {
        false
    }
}

/// The result of a request that succeeded.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome<O: Operation> {
    /// Bytes read from the source.
    pub consumed: usize,
    /// Bytes written to the destination.
    pub produced: usize,
    /// What the operation reports beyond that.
    pub detail: O::Detail,
}

impl<O: Operation> Outcome<O> {
    /// An outcome with the default detail.
    #[inline]
    pub fn new(consumed: usize, produced: usize) -> Self {
        Self { consumed, produced, detail: O::Detail::default() }
    }

    /// Sets [`detail`](Self::detail).
    #[inline]
    #[must_use]
    pub fn with_detail(self, detail: O::Detail) -> Self {
        Self { detail, ..self }
    }

    /// Whether a device can truthfully report this for `task` on buffers of these sizes.
    #[inline]
    pub fn is_possible(&self, task: O::Task, src_len: usize, dst_len: usize) -> bool {
        self.produced <= dst_len
            && O::output_len(task, src_len, dst_len).is_none_or(|len| len == self.produced)
            && (self.consumed == src_len || (self.consumed < src_len && O::may_leave_input(task)))
    }
}

impl<O: Operation> Clone for Outcome<O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<O: Operation> Copy for Outcome<O> {}

/// The names by which settings refer to an operation.
#[derive(Debug)]
#[non_exhaustive]
pub struct OperationNames {
    /// Its [`Operation::LANES`].
    pub lanes: &'static [&'static str],
    /// What its environment variables start with, if UADK gives it any.
    pub variable_prefix: Option<&'static str>,
    /// What those variables call each lane.
    pub lanes_in_variables: &'static [&'static str],
}

impl OperationNames {
    /// For an operation that has no environment variables.
    const fn of<O: Operation>() -> Self {
        Self { lanes: O::LANES, variable_prefix: None, lanes_in_variables: &[] }
    }
}

/// The operations that this crate defines.
pub const OPERATIONS: &[OperationNames] = &[
    crate::comp::NAMES,
    OperationNames::of::<crate::copy::Copying>(),
    OperationNames::of::<crate::sum::Summing>(),
];
