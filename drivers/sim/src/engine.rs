//! What the queue manager needs of the engine behind it.

use crate::{counters::Counters, dma::Span, fault::Alerts, violations::Reporter};

/// One entry of the submission ring. Only the engine knows what its words mean.
pub(crate) type Descriptor = [u32; 32];

/// Where a descriptor came from.
pub(crate) struct Origin<'a> {
    pub queue_type: u16,
    pub reporter: &'a Reporter,
    pub alerts: &'a Alerts,
}

pub(crate) trait Engine: Send + Sync {
    /// The `algorithms` attribute.
    fn algorithms(&self) -> Vec<&'static str>;

    fn has_queue_type(&self, queue_type: u16) -> bool;

    /// The bytes by which a request's service time is reckoned.
    fn input_len(&self, descriptor: &Descriptor, queue_type: u16) -> u32;

    /// Does the work, writes the results into `descriptor`, and counts what kind it was.
    fn run(&self, descriptor: &mut Descriptor, origin: &Origin<'_>, counters: &mut Counters);

    /// The memory that the request's output may go to. Empty if the request is invalid.
    fn destination(&self, descriptor: &Descriptor, origin: &Origin<'_>) -> Vec<Span>;
}
