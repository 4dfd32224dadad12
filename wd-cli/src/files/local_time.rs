//! Times in the user's zone.
#![allow(unsafe_code)]

use std::mem;

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/// As in `Mar  5 14:07`.
pub fn day_and_minute(seconds: libc::time_t) -> Option<String> {
    // SAFETY: all zeros is a valid `tm`, both pointers are valid, and wd never changes its
    // environment, from which the call reads the zone.
    let time = unsafe {
        let mut time: libc::tm = mem::zeroed();
        (!libc::localtime_r(&seconds, &mut time).is_null()).then_some(time)
    }?;
    let month = MONTHS.get(time.tm_mon as usize)?;
    Some(format!("{month} {:2} {:02}:{:02}", time.tm_mday, time.tm_hour, time.tm_min))
}
