//! How wd's threads wait: they spin briefly, then sleep on descriptors.
//!
//! Every loop that waits has this shape. Checking the condition once more after arming is what
//! keeps a wake-up from being lost.
//!
//! ```
//! use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
//! use wd_core::wait::{Notifier, PollSet, SPIN, Spinner};
//!
//! let (is_done, notifier) = (AtomicBool::new(false), Notifier::default());
//! std::thread::scope(|scope| {
//!     scope.spawn(|| {
//!         is_done.store(true, Relaxed);
//!         notifier.notify();
//!     });
//!     let mut spinner = Spinner::new();
//!     while !is_done.load(Relaxed) {
//!         if !spinner.spin(SPIN) {
//!             let mut set = PollSet::default();
//!             set.add(notifier.arm());
//!             if !is_done.load(Relaxed) {
//!                 set.sleep();
//!             }
//!         }
//!     }
//! });
//! ```

mod block_on;
#[doc(hidden)]
pub mod lock;
mod notifier;
mod poll_set;
mod spinner;
#[doc(hidden)]
#[cfg_attr(wd_loom, path = "sync_loom.rs")]
pub mod sync;
mod thread_pool;

pub use block_on::block_on;
pub use notifier::{Notifier, Signal};
pub use poll_set::{PollSet, nap};
pub use spinner::Spinner;
#[doc(inline)]
pub use sync::{LONGEST_SLEEP, NAP, SPIN};
pub use thread_pool::ThreadPool;
