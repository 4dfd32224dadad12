//! The variables that only the C interface reads.

use std::env;

use wd_comp::Preference;

use crate::boundary::{Code, Result};

/// What `WD_ENGINE` demands, if it is set.
pub(crate) fn engine() -> Result<Option<Preference>> {
    Ok(match choice("WD_ENGINE", &["", "hardware", "cpu", "auto"])? {
        "hardware" => Some(Preference::RequireHardware),
        "cpu" => Some(Preference::CpuOnly),
        "auto" => Some(Preference::Auto),
        _ => None,
    })
}

pub(crate) fn is_zero_copy() -> Result<bool> {
    Ok(choice("WD_ZERO_COPY", &["", "0", "1"])? == "1")
}

/// A variable's value among `choices`, whose first stands for none.
fn choice(name: &str, choices: &[&'static str]) -> Result<&'static str> {
    let value = env::var_os(name).unwrap_or_default();
    let value = value.to_string_lossy();
    let word = value.trim_start_matches('\u{feff}').trim();
    choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(word)).ok_or_else(|| {
        log::error!("{name}: {value:?}: expected one of {}", choices[1..].join(", "));
        Code::EINVAL
    })
}
