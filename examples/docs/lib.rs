//! Makes tests of the code in the manual.

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/blocks.md")]
mod blocks {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/hardware.md")]
mod hardware {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/simulator.md")]
mod simulator {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/scheduler.md")]
mod scheduler {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/copy.md")]
mod copy {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/transfers.md")]
mod transfers {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/rpc.md")]
mod rpc {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/cart.md")]
mod cart {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/remote.md")]
mod remote {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/collectives.md")]
mod collectives {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/drivers.md")]
mod drivers {}
