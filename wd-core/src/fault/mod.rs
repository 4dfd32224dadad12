//! Fault injection: places in the code that fail on demand, as in CaRT.
//!
//! Code declares a [`Point`] and asks whether it fires. A test gives the point a [`Rule`] and turns
//! the switch on, or names a file of rules in `D_FI_CONFIG`. Rules and the switch belong to the
//! whole process.
//!
//! ```
//! use wd_core::fault::{self, Point, Rule};
//!
//! static SAVE: Point = Point::new("store.save", 10_000);
//!
//! fn save() -> Result<(), i32> {
//!     if let Some(firing) = SAVE.fires() {
//!         return Err(firing.err_code());
//!     }
//!     Ok(())
//! }
//!
//! fault::set("store.save", Rule::new().interval(2).err_code(28));
//! fault::enable();
//! assert_eq!([save(), save(), save()], [Ok(()), Err(28), Ok(())]);
//! assert_eq!(fault::counts("store.save").firings, 1);
//! ```

#[cfg(feature = "fault-file")]
mod file;
#[cfg(feature = "fault-file")]
mod number;
mod point;
mod registry;
mod rule;
#[cfg(feature = "fault-file")]
mod yaml;

#[cfg(feature = "fault-file")]
pub use file::{init_from_env, load};
pub use point::{Firing, Point, Selector};
pub use registry::{clear, clear_all, counts, disable, enable, is_enabled, set};
pub use rule::{Counts, Rule};
