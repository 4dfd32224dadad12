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

mod file;
mod number;
mod point;
mod registry;
mod rule;
mod yaml;

use std::{path::Path, sync::OnceLock};

pub use point::{Firing, Point, Selector};
pub use registry::{clear, clear_all, counts, disable, enable, is_enabled, set};
pub use rule::{Counts, Rule};

use crate::{Error, Result, trusted_var};

const VARIABLE: &str = "D_FI_CONFIG";

/// Sets the rules in a YAML file of at most 1 MiB. It leaves the switch alone.
///
/// # Errors
/// The file is unreadable or malformed. No rule is set then.
pub fn load(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let rules = file::read(path)?;
    if rules.is_empty() {
        log::warn!(target: "fi", "{path:?} has no rules, so it injects no fault");
    }
    registry::set_all(rules);
    Ok(())
}

/// Loads the file that `D_FI_CONFIG` names, and turns the switch on.
///
/// It does nothing if the variable is unset or empty, or if the program has more rights than its
/// caller (set-uid, set-gid, file capabilities). Later calls only repeat the first one's result.
///
/// # Errors
/// The file is unreadable or malformed.
pub fn init_from_env() -> Result<()> {
    static RESULT: OnceLock<Result<()>> = OnceLock::new();
    RESULT.get_or_init(load_from_env).clone()
}

fn load_from_env() -> Result<()> {
    let Some(path) = trusted_var(VARIABLE) else { return Ok(()) };
    load(path).map_err(|error| {
        Error::with_message(error.kind(), format!("{VARIABLE}: {}", error.cause()))
    })?;
    enable();
    Ok(())
}
