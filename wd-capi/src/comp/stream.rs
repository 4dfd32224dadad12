//! A session's stream.

#[derive(Default)]
pub(crate) struct Stream {}
