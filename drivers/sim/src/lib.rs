//! A device model.
