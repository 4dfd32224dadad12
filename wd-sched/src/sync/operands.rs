//! The memory of a sync call.

use wd_core::{
    Buffer, Operation,
    driver::{Call, StreamState},
};

pub(crate) enum Operands<'a> {
    Borrowed {
        src: &'a [u8],
        dst: &'a mut [u8],
        stream: Option<&'a mut Box<StreamState>>,
    },
    /// A device may work on these directly, because they can be replaced.
    Owned {
        src: &'a mut Buffer,
        dst: &'a mut Buffer,
    },
}

impl Operands<'_> {
    #[inline(always)]
    pub(super) fn src_len(&self) -> usize {
        match self {
            Self::Borrowed { src, .. } => src.len(),
            Self::Owned { src, .. } => src.len(),
        }
    }

    #[inline(always)]
    pub(super) fn size<O: Operation>(&self, task: O::Task) -> usize {
        match self {
            Self::Borrowed { src, dst, .. } => O::size(task, src.len(), dst.len()),
            Self::Owned { src, dst } => O::size(task, src.len(), dst.capacity()),
        }
    }

    #[inline(always)]
    pub(super) fn call<'a, O: Operation>(
        &'a mut self,
        setup: &'a O::Setup,
        task: O::Task,
    ) -> Call<'a, O> {
        match self {
            Self::Borrowed { src, dst, stream } => {
                let mut call = Call::new(setup, task, src, dst);
                call.stream = stream.as_deref_mut().map(|state| &mut **state);
                call
            }
            Self::Owned { src, dst } => Call::new(setup, task, src, dst.room_mut()),
        }
    }

    pub(super) fn is_stream_step(&self) -> bool {
        matches!(self, Self::Borrowed { stream: Some(_), .. })
    }

    /// Forgets what a failed first step left in the stream's state.
    pub(super) fn restart_stream(&mut self) {
        if let Self::Borrowed { stream: Some(state), .. } = self {
            ***state = StreamState::default();
        }
    }
}
