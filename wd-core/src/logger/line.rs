//! A record as one line of text.

use std::{
    fmt::{self, Write},
    process,
    time::{SystemTime, UNIX_EPOCH},
};

use log::Level;

use super::target::Target;

pub(super) fn format(level: Level, target: &Target, message: &fmt::Arguments) -> String {
    // UTC, because local time takes a lock in libc. humantime panics before 1970.
    let time = humantime::format_rfc3339_micros(SystemTime::now().max(UNIX_EPOCH));
    let (process, thread) = (process::id(), nix::unistd::gettid());
    let level = match level {
        Level::Error => "ERR ",
        Level::Warn => "WARN",
        Level::Info => "INFO",
        Level::Debug | Level::Trace => "DBUG",
    };
    let mut line = Escaped(String::with_capacity(256));
    // If a `Display` fails, the text before it is still worth having.
    let _ = write!(line, "{time} [{process}/{thread}] {level} {}: {message}", target.facility);
    line.0 + "\n"
}

/// Text with control characters escaped, so that it cannot forge a log line or send terminal
/// commands.
struct Escaped(String);

impl Write for Escaped {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            let breaks_or_reorders =
                matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
            if character.is_control() || breaks_or_reorders {
                self.0.extend(character.escape_default());
            } else {
                self.0.push(character);
            }
        }
        Ok(())
    }
}
