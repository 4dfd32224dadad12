//! The name that the command was started under, which says whose place it takes.

use std::{env, ffi::OsStr, path::Path, sync::LazyLock};

/// Whose habits it has. Each reads all the suffixes of those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Family {
    Gzip,
    Pigz,
    Wd,
}

#[derive(Clone, Copy)]
pub struct Program {
    /// It starts each message.
    pub name: &'static str,
    pub family: Family,
    /// The flags that the name stands for.
    pub flags: &'static [&'static str],
}

impl Program {
    pub fn current() -> Self {
        static CURRENT: LazyLock<Program> = LazyLock::new(|| {
            let path = env::args_os().next().unwrap_or_default();
            let (name, family, flags): (_, _, &[_]) =
                match Path::new(&path).file_name().and_then(OsStr::to_str) {
                    Some("gzip") => ("gzip", Family::Gzip, &[]),
                    Some("gunzip") => ("gzip", Family::Gzip, &["-d"]),
                    Some("zcat") => ("gzip", Family::Gzip, &["-d", "-c"]),
                    Some("pigz") => ("pigz", Family::Pigz, &[]),
                    Some("unpigz") => ("unpigz", Family::Pigz, &["-d"]),
                    _ => ("wd", Family::Wd, &[]),
                };
            Program { name, family, flags }
        });
        *CURRENT
    }
}
