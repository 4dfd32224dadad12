//! Reading `class/uacce` in sysfs.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    str::FromStr,
};

use super::Description;
use crate::{Error, ErrorKind, Result};

/// An attribute fills one page at most, and no page is larger than this.
const MAX_ATTRIBUTE: u64 = 64 << 10;

/// Every entry of the directory `class`, by driver and then by number.
pub(super) fn devices(class: &Path) -> Vec<Result<Description>> {
    let unlisted = |error| {
        Err(Error::from_io(ErrorKind::Unavailable, format!("cannot list {class:?}"), error)
            .with_subject("uacce"))
    };
    let entries = match fs::read_dir(class) {
        Ok(entries) => entries,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Vec::new(),
        Err(error) => return vec![unlisted(error)],
    };
    let mut found = Vec::new();
    let mut failure = None;
    for entry in entries {
        match entry {
            Ok(entry) => {
                found.push((entry.file_name().to_string_lossy().into_owned(), entry.path()))
            }
            Err(error) => {
                failure = Some(unlisted(error));
                break;
            }
        }
    }
    found.sort_by(|(a, _), (b, _)| natural_key(a).cmp(&natural_key(b)));
    found
        .iter()
        .map(|(name, dir)| {
            Device { name, dir }.describe().map_err(|error| error.with_subject(name.escape_debug()))
        })
        .chain(failure)
        .collect()
}

fn natural_key(name: &str) -> (&str, usize, &str) {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    (stem, name.len(), name)
}

/// An attribute's text, without the white space around it.
pub(crate) fn read_attribute(path: &Path) -> io::Result<String> {
    // A tree under `WD_SYSFS_ROOT` may contain anything, such as a pipe or an endless file.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let mut text = String::with_capacity(128);
    if file.take(MAX_ATTRIBUTE + 1).read_to_string(&mut text)? as u64 > MAX_ATTRIBUTE {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "too long for an attribute"));
    }
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}

struct Device<'a> {
    name: &'a str,
    dir: &'a Path,
}

impl Device<'_> {
    fn describe(&self) -> Result<Description> {
        let missing = |attribute| malformed(attribute, "is missing");
        let api = self.text("api")?.ok_or_else(|| missing("api"))?;
        let flags = self.number("flags")?.ok_or_else(|| missing("flags"))?;
        let algorithms = self.text("algorithms")?.ok_or_else(|| missing("algorithms"))?;
        let node: Option<i32> = self.number("device/numa_node")?;
        // The last two attributes are only informational, so a failure to read them is ignored.
        Ok(Description {
            name: self.name.to_owned(),
            api,
            flags,
            algorithms: lines(&algorithms).map(str::to_owned).collect(),
            free_queues: self.number("available_instances")?,
            mmio_size: self.number("region_mmio_size")?.unwrap_or(0),
            dus_size: self.number("region_dus_size")?.unwrap_or(0),
            is_isolated: self.number::<u32>("isolate")?.is_some_and(|state| state != 0),
            node: node.and_then(|node| node.try_into().ok()),
            isolate_strategy: self.number("isolate_strategy").ok().flatten(),
            usage: self.text("dev_usage").ok().flatten().map_or(Vec::new(), |text| usage(&text)),
        })
    }

    /// `None` if the kernel lacks the attribute, or the driver has nothing behind it (ENODEV).
    fn text(&self, attribute: &str) -> Result<Option<String>> {
        match read_attribute(&self.dir.join(attribute)) {
            Ok(text) => Ok(Some(text)),
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENODEV)) => {
                Ok(None)
            }
            Err(error) => Err(Error::from_io(
                ErrorKind::Unavailable,
                format!("cannot read {attribute}"),
                error,
            )),
        }
    }

    fn number<T: FromStr>(&self, attribute: &str) -> Result<Option<T>> {
        let Some(text) = self.text(attribute)? else { return Ok(None) };
        text.parse().map(Some).map_err(|_| {
            let start: String = text.chars().take(32).collect();
            malformed(attribute, &format!("is {start:?}, not a number in range"))
        })
    }
}

fn malformed(attribute: &str, fault: &str) -> Error {
    Error::with_message(ErrorKind::Unavailable, format!("attribute {attribute} {fault}"))
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty())
}

fn usage(text: &str) -> Vec<(String, u32)> {
    lines(text)
        .filter_map(|line| {
            let (unit, load) = line.split_once(':')?;
            Some((unit.trim().to_owned(), load.trim().parse().ok()?))
        })
        .collect()
}
