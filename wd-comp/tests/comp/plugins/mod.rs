//! Plugins in C, built here and scheduled beside the built-in drivers.

mod claiming;
mod loading;
mod scheduling;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;
use wd_comp::{Codec, Engine, EngineBuilder, Format, Preference, Result};

/// A folder in which plugins are built.
struct PluginBuildDir(TempDir);

impl PluginBuildDir {
    fn new() -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fs::write(folder.path().join("wd_plugin.h"), wd_driver_plugin::HEADER).unwrap();
        Self(folder)
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn stored(&self, macros: &[&str]) -> PathBuf {
        self.build(include_str!("stored.c"), macros)
    }

    fn build(&self, source: &str, macros: &[&str]) -> PathBuf {
        let number = fs::read_dir(self.path()).unwrap().count();
        let [code, plugin] = ["c", "so"].map(|end| self.path().join(format!("{number:03}.{end}")));
        fs::write(&code, source).unwrap();
        let mut compiler = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
        compiler.args(["-shared", "-fPIC", "-o"]).args([&plugin, &code]);
        assert!(
            compiler
                .args(macros.iter().map(|name| format!("-D{name}")))
                .status()
                .unwrap()
                .success()
        );
        plugin
    }
}

fn deflate(engine: EngineBuilder, preference: Preference) -> Result<Codec> {
    Codec::builder(Format::Deflate).engine(&engine.build()?).preference(preference).build()
}

/// The drivers that have had requests, with their successes.
fn successes(engine: &Engine) -> Vec<(&'static str, u64)> {
    let used = engine.stats().by_driver().into_iter().filter(|(_, totals)| totals.requests > 0);
    let mut used: Vec<_> =
        used.map(|(name, totals)| (name, totals.requests - totals.errors)).collect();
    used.sort_unstable();
    used
}
