//! Each operation's form in the ABI, for both of its sides. All else in this crate is generic.

mod compression;
mod copying;
mod summing;

use wd_core::{Operation, Outcome};

use crate::abi;

/// An operation that plugins can offer: compression, copies or checksums.
pub trait PluginOperation: AbiOperation {}

impl<O: AbiOperation> PluginOperation for O {}

/// It cannot be named outside this crate, so only operations that the header has implement it.
pub trait AbiOperation: Operation {
    /// Its `WD_OP_` number.
    const CODE: u32;
    /// Whether [`Operation::output_len`] always answers. Then results are held to it, and pass
    /// through [`complete`](Self::complete).
    const IS_EXACT: bool;

    /// Whether the ABI can express every setting of such a request.
    fn is_representable(setup: &Self::Setup, task: Self::Task) -> bool;

    /// A job with no buffers, for a request that the ABI can express.
    fn job_template(setup: &Self::Setup, task: Self::Task) -> abi::Job;

    /// The inverse: what `job` asks for, or `None` if this version does not know.
    fn request(job: &abi::Job) -> Option<(Self::Setup, Self::Task)>;

    /// What `report` says beside its byte counts.
    fn detail(report: &abi::Report) -> Self::Detail;

    /// The inverse.
    fn write_detail(detail: Self::Detail, report: &mut abi::Report);

    /// Adds to a plugin's `outcome` what depends on `task`.
    #[inline(always)]
    fn complete(_task: Self::Task, _outcome: &mut Outcome<Self>) {}
}
