//! Makes tests of the code in the manual.

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/using/blocks.md")]
mod blocks {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/operating/hardware.md")]
mod hardware {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/extending/simulator.md")]
mod simulator {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/using/scheduler.md")]
mod scheduler {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/using/copy.md")]
mod copy {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/using/checksums.md")]
mod checksums {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/using/transfers.md")]
mod transfers {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/using/rpc.md")]
mod rpc {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/porting/cart.md")]
mod cart {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/operating/remote.md")]
mod remote {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/using/groups.md")]
mod groups {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/using/collectives.md")]
mod collectives {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/extending/drivers.md")]
mod drivers {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/using/async.md")]
mod asynchronous {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/porting/switching.md")]
mod switching {}
