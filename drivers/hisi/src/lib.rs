//! HiSilicon accelerators.
