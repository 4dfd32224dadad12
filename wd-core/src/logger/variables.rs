//! The values that the variables take.

use std::{env, ffi::OsString, os::unix::ffi::OsStrExt};

use log::LevelFilter;

use crate::{Error, ErrorKind};

/// A parsed value, or the reason why the text is invalid.
pub(super) type Parsed<T> = Result<T, String>;

/// Reads variables, and remembers the bad ones.
#[derive(Default)]
pub(super) struct Variables {
    pub(super) problems: Vec<Error>,
}

impl Variables {
    /// `None` if the variable is unset, blank or bad.
    pub(super) fn parse<T>(
        &mut self,
        name: &str,
        parse: impl FnOnce(&str) -> Parsed<T>,
    ) -> Option<T> {
        let parsed = parse(&value(name)?.to_string_lossy());
        let problem =
            |why| Error::with_message(ErrorKind::InvalidSetting, format!("{name}: {why}"));
        parsed.map_err(|why| self.problems.push(problem(why))).ok()
    }
}

/// The variable without the spaces around it, unless nothing is left.
pub(super) fn value(name: &str) -> Option<OsString> {
    let value = env::var_os(name)?;
    let trimmed = value.as_bytes().trim_ascii();
    (!trimmed.is_empty()).then(|| std::ffi::OsStr::from_bytes(trimmed).into())
}

/// The pieces of a list with commas.
pub(super) fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// The levels of `log` that are at least as severe as CaRT's level.
pub(super) fn level(text: &str) -> Parsed<LevelFilter> {
    Ok(match text.to_ascii_lowercase().as_str() {
        // To CaRT, trace is one of the debug streams.
        "debug" | "dbug" | "trace" => LevelFilter::Trace,
        "info" => LevelFilter::Info,
        "note" | "warn" | "warning" => LevelFilter::Warn,
        "err" | "error" => LevelFilter::Error,
        "crit" | "alrt" | "alert" | "emrg" | "fatal" | "emit" | "off" => LevelFilter::Off,
        _ => return Err(format!("{text:?} is not a level; use DEBUG, INFO, WARN, ERR or OFF")),
    })
}

pub(super) fn boolean(text: &str) -> Parsed<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        number => match number.parse::<i64>() {
            Ok(number) => Ok(number > 0),
            Err(_) => Err(format!("{text:?} is neither on nor off; use 1 or 0")),
        },
    }
}

/// Bytes. As in CaRT, a small letter is a power of 1000 and a capital a power of 1024.
pub(super) fn size(text: &str) -> Parsed<u64> {
    let unit = text.trim_start_matches(|character: char| character.is_ascii_digit());
    let count = text[..text.len() - unit.len()].parse::<u64>().ok();
    let unit = unit.trim_start();
    let unit_bytes = match unit.strip_suffix(['b', 'B']).unwrap_or(unit) {
        "" => Some(1),
        "k" => Some(1_000),
        "m" => Some(1_000_000),
        "g" => Some(1_000_000_000),
        binary => match binary.to_ascii_lowercase().as_str() {
            "k" | "ki" => Some(1 << 10),
            "m" | "mi" => Some(1 << 20),
            "g" | "gi" => Some(1 << 30),
            _ => None,
        },
    };
    count
        .and_then(|count| count.checked_mul(unit_bytes?))
        .filter(|&bytes| bytes > 0)
        .ok_or_else(|| format!("{text:?} is not a size above 0, such as 500000, 64M or 1g"))
}

#[cfg(test)]
mod tests {
    use super::size;

    #[test]
    fn small_units_are_decimal_and_capitals_binary() {
        let sizes = ["7", "7 B", "2k", "2K", "3m", "3 MB", "3mib", "1g", "1G"];
        let bytes = [7, 7, 2000, 2048, 3_000_000, 3 << 20, 3 << 20, 1_000_000_000, 1 << 30];
        assert_eq!(sizes.map(|text| size(text).unwrap()), bytes);
        for bad in ["0", "-1", "M", "1.5G", "1T", "99999999999999G", "1é"] {
            assert!(size(bad).unwrap_err().contains(bad));
        }
    }
}
