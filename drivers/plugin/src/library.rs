//! From a file's name to its entry point.
#![allow(unsafe_code)]

use std::{
    error::Error,
    fs::{self, File},
    io::Read,
    path::{self, Path},
};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use crate::abi;

const ENTRY: &str = "wd_plugin_entry";

/// The library stays loaded for ever: its threads, and its threads' destructors, may outlive us.
pub(crate) fn entry(file: &Path) -> Result<abi::Entry, String> {
    // A bare name would be looked for among the system's libraries.
    let file = path::absolute(file).map_err(|error| error.to_string())?;
    check_elf_file(&file)?;
    // SAFETY: whoever names a plugin trusts it, its initialisers included.
    let library =
        unsafe { Library::open(Some(&file), RTLD_NOW | RTLD_LOCAL) }.map_err(|error| {
            let cause = error.source().unwrap_or(&error).to_string();
            cause.trim_start_matches(&format!("{}: ", file.display())).to_owned()
        })?;
    // SAFETY: the header gives the symbol this type.
    let symbol = unsafe { library.get::<Option<abi::Entry>>(ENTRY.as_bytes()) };
    let entry = symbol.ok().and_then(|symbol| *symbol);
    library.into_raw();
    entry.ok_or(format!("it has no symbol {ENTRY}, so it is no wd plugin"))
}

/// The dynamic loader would die of SIGBUS on a file that is cut short, and hang on a pipe.
fn check_elf_file(file: &Path) -> Result<(), String> {
    let metadata = fs::metadata(file).map_err(|error| error.to_string())?;
    if !metadata.is_file() {
        return Err("it is not a regular file".into());
    }
    let mut header = Vec::new();
    let read = File::open(file).and_then(|file| file.take(64).read_to_end(&mut header));
    read.map_err(|error| error.to_string())?;
    if header.len() < 64 || !header.starts_with(b"\x7fELF\x02") {
        return Err("it is not a 64-bit shared object".into());
    }
    let number = |at: usize, len: usize| {
        header[at..at + len].iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
    };
    // Linkers put the table of sections last.
    let end = number(0x28, 8).saturating_add(number(0x3a, 2) * number(0x3c, 2));
    if end > metadata.len() {
        return Err(format!("it is cut short: {} of {end} bytes", metadata.len()));
    }
    Ok(())
}
