//! What the queue manager needs of the engine behind it.

use crate::{counters::Counters, dma::Span, fault::FaultFlags, violations::ViolationReporter};

/// One entry of the submission ring. Only the engine knows what its words mean.
pub(crate) type Descriptor = [u32; 32];

/// What an engine needs to know about the queue that a descriptor came from.
pub(crate) struct QueueContext<'a> {
    pub queue_type: u16,
    pub reporter: &'a ViolationReporter,
    pub fault_flags: &'a FaultFlags,
}

pub(crate) trait EngineModel: Send + Sync {
    /// The `algorithms` attribute.
    fn algorithms(&self) -> Vec<&'static str>;

    fn has_queue_type(&self, queue_type: u16) -> bool;

    /// The length from which a request's service time is computed.
    fn input_len(&self, descriptor: &Descriptor, queue_type: u16) -> u32;

    /// Does the work, writes the results into `descriptor`, and counts what kind it was.
    fn run(
        &self,
        descriptor: &mut Descriptor,
        queue_context: &QueueContext<'_>,
        counters: &mut Counters,
    );

    /// The memory that the request's output may go to. Empty if the request is invalid.
    fn destination(&self, descriptor: &Descriptor, queue_context: &QueueContext<'_>) -> Vec<Span>;
}
