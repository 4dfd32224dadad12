//! CaRT's attach file, which tells a group's members to other processes.

use std::{
    fmt::{self, Write as _},
    fs::{File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use wd_core::{Error, ErrorKind, Result};

use super::{Group, Rank, check_name, ownership};

const MAX_FILE_LEN: u64 = 16 << 20;
const MAX_QUOTE_LEN: usize = 80;

/// Which members an attach file lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Listing {
    /// Everybody: CaRT's `all`.
    All,
    /// One member: CaRT's `self`.
    Only(Rank),
}

impl Group {
    /// Reads `DIR/NAME.attach_info_tmp`. The usual folder is [`attach_dir`](crate::attach_dir).
    ///
    /// # Errors
    /// As for [`from_attach_file`](Self::from_attach_file), or the file describes another group.
    pub fn attach(dir: impl AsRef<Path>, name: &str) -> Result<Self> {
        let path = path_in(dir.as_ref(), name)?;
        let group = Self::from_attach_file(&path)?;
        if group.name() != name {
            return Err(invalid(format!("{path:?} describes group {}, not {name}", group.name())));
        }
        Ok(group)
    }

    /// Reads an attach file of up to 16 MiB. The format has no version, so the group's is the file's
    /// `size`: what it would be had every member been added to a new group.
    ///
    /// # Errors
    /// The file is unreadable, too long or malformed, or another user could have planted it in a
    /// shared folder. The message names it, and the line.
    pub fn from_attach_file(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        ownership::check_path(path)
            .and_then(|()| File::open(path))
            .and_then(|file| file.take(MAX_FILE_LEN + 1).read_to_end(&mut bytes))
            .map_err(|error| {
                Error::from_io(ErrorKind::Io, format_args!("cannot read {path:?}"), error)
            })?;
        if bytes.len() as u64 > MAX_FILE_LEN {
            let message = format!("{path:?} is longer than 16 MiB, the limit for an attach file");
            return Err(Error::with_message(ErrorKind::Limit, message));
        }
        let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
        let text =
            text.ok_or_else(|| invalid(format!("{path:?} is not text; save it as UTF-8")))?;
        let mut lines = Lines::new(text);
        parse(&mut lines)
            .map_err(|error| invalid(format!("{path:?}, line {}: {}", lines.number, error.cause())))
    }

    /// Writes `DIR/NAME.attach_info_tmp`, and returns that path. A reader finds the earlier file or
    /// the whole new one.
    ///
    /// # Errors
    /// The name cannot be a file's, the listed rank is no member's, or writing fails.
    pub fn write_attach_file(&self, dir: impl AsRef<Path>, listing: Listing) -> Result<PathBuf> {
        let (path, snapshot) = (path_in(dir.as_ref(), self.name())?, self.snapshot());
        let mut text = format!("name {}\nsize {}\n", self.name(), snapshot.ranks().len());
        let (word, ranks) = match &listing {
            Listing::All => ("all\n", snapshot.ranks()),
            Listing::Only(rank) => ("self\n", std::slice::from_ref(rank)),
        };
        text.push_str(word);
        for &rank in ranks {
            let member = snapshot.endpoint(rank).ok_or_else(|| self.no_member(rank))?;
            let _ = writeln!(text, "{rank} {}", member.uri());
        }
        replace(dir.as_ref(), &path, &text).map_err(|error| {
            Error::from_io(ErrorKind::Io, format_args!("cannot write {path:?}"), error)
        })?;
        Ok(path)
    }
}

fn path_in(dir: &Path, name: &str) -> Result<PathBuf> {
    check_name(name)?;
    if name.contains('/') || name.trim() != name {
        let why = "has a slash or an outer space, so it cannot have an attach file";
        return Err(invalid(format!("the group name {name:?} {why}")));
    }
    Ok(dir.join(format!("{name}.attach_info_tmp")))
}

fn replace(dir: &Path, path: &Path, text: &str) -> io::Result<()> {
    let mut file =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile_in(dir)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

fn parse(lines: &mut Lines) -> Result<Group> {
    let group = Group::new(lines.value_of("name", "name GROUP")?)?;
    let size: Rank = number("the size", lines.value_of("size", "size NUMBER")?)?;
    let line = lines.next();
    let (word, promised) = match line.map(str::to_ascii_lowercase).as_deref() {
        Some("all") => ("the size", size),
        Some("self") => ("`self`", 1),
        _ => return Err(expected("`all` or `self`", line)),
    };
    for found in 0..promised {
        let line = lines.next().ok_or_else(|| {
            invalid(format!("{word} promises {promised} members, but the file ends after {found}"))
        })?;
        let (rank, uri) = line
            .split_once(char::is_whitespace)
            .ok_or_else(|| expected("`RANK URI`", Some(line)))?;
        group.add(number("a rank", rank)?, uri)?;
    }
    if let Some(line) = lines.next() {
        return Err(expected(format_args!("no more members than {word} promises"), Some(line)));
    }
    group.set_version(size.into());
    Ok(group)
}

/// The lines that are neither blank nor comments, trimmed.
struct Lines<'a> {
    rest: &'a str,
    /// The number of the last line read.
    number: usize,
}

impl<'a> Lines<'a> {
    fn new(text: &'a str) -> Self {
        Self { rest: text.trim_start_matches('\u{feff}'), number: 0 }
    }

    fn next(&mut self) -> Option<&'a str> {
        while !self.rest.is_empty() {
            let (line, rest) =
                self.rest.split_at(self.rest.find(['\r', '\n']).unwrap_or(self.rest.len()));
            self.rest = rest.strip_prefix("\r\n").or(rest.get(1..)).unwrap_or_default();
            self.number += 1;
            let line = line.trim();
            if !line.is_empty() && !line.starts_with('#') {
                return Some(line);
            }
        }
        self.number = self.number.max(1);
        None
    }

    fn value_of(&mut self, keyword: &str, form: &str) -> Result<&'a str> {
        let line = self.next();
        match line.and_then(|line| line.split_once(char::is_whitespace)) {
            Some((word, value)) if word.eq_ignore_ascii_case(keyword) => Ok(value.trim_start()),
            _ => Err(expected(format_args!("`{form}`"), line)),
        }
    }
}

fn number(what: &str, text: &str) -> Result<Rank> {
    text.parse().map_err(|_| expected(format_args!("{what}, from 0 to {}", Rank::MAX), Some(text)))
}

fn expected(what: impl fmt::Display, found: Option<&str>) -> Error {
    let start = found.map(|text| text.chars().take(MAX_QUOTE_LEN).collect::<String>());
    let found = start.map_or("the end of the file".into(), |start| format!("{start:?}"));
    invalid(format!("expected {what}, but found {found}"))
}

fn invalid(message: String) -> Error {
    Error::with_message(ErrorKind::InvalidSetting, message)
}
