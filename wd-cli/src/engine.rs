//! The options that make an engine, shared by every subcommand that runs one.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use wd_comp::{
    Codec, CodecBuilder, Engine, EngineBuilder, Format, Preference, Verify, drivers::Cpu,
};
use wd_remote::{Remote, Server, ServerBuilder};

use crate::{
    group_name,
    network::SecurityArgs,
    problem::{Problem, Result, Status, printable},
    stdio,
};

#[derive(Debug, Args)]
pub struct EngineArgs {
    #[command(flatten)]
    local: LocalEngineArgs,
    /// Also use the engines of the wd serve at this address, or with group:URI of its whole group;
    /// may be repeated
    #[arg(long, value_name = "URI")]
    remote: Vec<String>,
    #[command(flatten)]
    security: SecurityArgs,
}

#[derive(Debug, Args)]
pub struct LocalEngineArgs {
    /// CPU threads [default: one per CPU]
    #[arg(short = 'p', long, alias = "processes", value_name = "N")]
    threads: Option<usize>,
    /// What may do the work [default: auto]
    #[arg(long, value_enum, ignore_case = true)]
    engine: Option<EngineChoice>,
    #[command(flatten)]
    plugins: PluginArgs,
    /// Check what accelerators, plugins and servers produce, as by default, whatever WD_VERIFY says
    #[arg(long, overrides_with = "no_verify")]
    verify: bool,
    /// Trust accelerators, plugins and servers
    #[arg(long, overrides_with = "verify")]
    no_verify: bool,
    /// Print on stderr what each driver did
    #[arg(long)]
    stats: bool,
}

#[derive(Debug, Args)]
pub struct PluginArgs {
    /// Load a driver plugin, or a folder of them; may be repeated
    #[arg(long, value_name = "FILE.so")]
    plugin: Vec<PathBuf>,
}

impl PluginArgs {
    fn names_any(&self) -> bool {
        !self.plugin.is_empty() || wd_core::trusted_var("WD_PLUGIN_PATH").is_some()
    }

    /// The environment's settings, with these plugins after its own. The first codec loads them.
    pub fn builder(&self) -> Result<EngineBuilder> {
        Ok(self.plugin.iter().fold(EngineBuilder::from_env()?, EngineBuilder::plugin))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum EngineChoice {
    /// Accelerators, servers and the CPU
    Auto,
    /// The CPU only, with any plugin that runs on it
    Cpu,
    /// Accelerators and servers only; fail if there is none
    Hardware,
}

/// What holds where no option says otherwise.
#[derive(Clone, Copy, Default)]
pub struct Defaults {
    /// Giving a number avoids counting the CPUs.
    pub threads: Option<usize>,
    /// Whether every run must give the same bytes, which only the CPU driver does.
    pub is_reproducible: bool,
}

/// An engine, and which of its devices the user allows.
#[derive(Clone)]
pub struct Engines {
    pub engine: Engine,
    preference: Preference,
    verify: Verify,
}

impl Engines {
    pub fn codec(&self, format: Format) -> CodecBuilder {
        Codec::builder(format).engine(&self.engine).preference(self.preference).verify(self.verify)
    }

    pub fn server(&self) -> ServerBuilder {
        Server::builder(&self.engine).preference(self.preference).verify(self.verify)
    }
}

impl EngineArgs {
    /// Runs `work` on a new engine. Statistics are printed whether or not it succeeds.
    pub fn run(&self, work: impl FnOnce(&Engines) -> Result<()>) -> Result<()> {
        self.run_with_defaults(Defaults::default(), work)
    }

    /// Like [`run`](Self::run), with other defaults.
    pub fn run_with_defaults(
        &self,
        defaults: Defaults,
        work: impl FnOnce(&Engines) -> Result<()>,
    ) -> Result<()> {
        self.local.run_with(defaults, self.connect()?, work)
    }

    fn connect(&self) -> Result<Option<Remote>> {
        if self.remote.is_empty() && self.security.is_given() {
            return Err(Problem::Error("--key-file and --plaintext need --remote".into()));
        } else if self.remote.is_empty() {
            return Ok(None);
        }
        if self.local.engine == Some(EngineChoice::Cpu) {
            return Err(Problem::Error("--engine cpu leaves no work for --remote".into()));
        }
        let network = self.security.builder()?.build()?;
        let remote = match group_name::seeds(&self.remote)? {
            Some(seeds) => Remote::follow(&network, seeds)?,
            None => Remote::connect(&network, &self.remote)?,
        };
        for failure in remote.failures() {
            let notice =
                format!("starting without a server: {}", printable(Path::new(failure.cause())));
            Status::default().record(Err(Problem::Notice(notice)));
        }
        Ok(Some(remote))
    }
}

impl LocalEngineArgs {
    /// Like [`EngineArgs::run`].
    pub fn run(&self, work: impl FnOnce(&Engines) -> Result<()>) -> Result<()> {
        self.run_with(Defaults::default(), None, work)
    }

    fn run_with(
        &self,
        defaults: Defaults,
        remote: Option<Remote>,
        work: impl FnOnce(&Engines) -> Result<()>,
    ) -> Result<()> {
        let is_cpu_only = defaults.is_reproducible && remote.is_none() && !self.plugins.names_any();
        let default = if is_cpu_only { EngineChoice::Cpu } else { EngineChoice::Auto };
        let mut builder = remote.into_iter().fold(self.plugins.builder()?, EngineBuilder::driver);
        if let Some(threads) = self.threads.or(defaults.threads) {
            builder = builder.threads(threads);
        }
        let (builder, preference) = match self.engine.unwrap_or(default) {
            EngineChoice::Auto => (builder, Preference::Auto),
            EngineChoice::Cpu => (builder.builtin_drivers(false).driver(Cpu), Preference::CpuOnly),
            EngineChoice::Hardware => (builder, Preference::RequireHardware),
        };
        let verify = match (self.verify, self.no_verify) {
            (true, _) => Verify::Always,
            (_, true) => Verify::Never,
            _ => Verify::from_env()?,
        };
        let engines = Engines { engine: builder.build()?, preference, verify };
        let result = work(&engines);
        if self.stats {
            print_stats(&engines.engine);
        }
        result
    }
}

pub fn print_stats(engine: &Engine) {
    stdio::print_on_stderr(&engine.stats().to_text());
}
