//! State that lasts from one step of a stream to the next.

use std::any::Any;

use crate::{Error, ErrorKind, Result};

/// A place for a driver's state. It starts empty, and every step of the stream goes to the context
/// that ran the first.
#[derive(Debug, Default)]
pub struct StreamState(Option<Box<dyn Any + Send>>);

impl StreamState {
    /// The driver's state, which `create` makes at the first step.
    pub fn get_or_create<T: Any + Send>(
        &mut self,
        create: impl FnOnce() -> Result<T>,
    ) -> Result<&mut T> {
        let state = match &mut self.0 {
            Some(state) => state,
            empty => empty.insert(Box::new(create()?)),
        };
        let mixed = Error::new(ErrorKind::InvalidSetting, "the stream was begun for another task");
        state.downcast_mut().ok_or(mixed)
    }
}
