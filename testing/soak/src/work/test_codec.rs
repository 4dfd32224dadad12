//! A codec with random settings, and the errors that they allow.

use std::error;

use fastrand::Rng;
use wd_comp::{Codec, Engine, Error, ErrorKind, Format, Preference, Priority, Verify};

use crate::{check::SoakResult, data::pick};

pub const PREFERENCES: [Preference; 4] = [
    Preference::Auto,
    Preference::PreferHardware,
    Preference::RequireHardware,
    Preference::CpuOnly,
];
pub const PRIORITIES: [Priority; 4] =
    [Priority::High, Priority::Normal, Priority::Normal, Priority::Background];

pub struct TestCodec {
    pub codec: Codec,
    /// The same on the CPU, to make inputs with.
    pub cpu_codec: Codec,
    preference: Preference,
}

impl TestCodec {
    pub fn new(engine: &Engine, verify: Verify, rng: &mut Rng) -> SoakResult<Self> {
        Self::build(engine, pick(rng, &PREFERENCES), verify, rng)
    }

    /// One that prefers hardware, and so must never fail.
    pub fn on_hardware(engine: &Engine, rng: &mut Rng) -> SoakResult<Self> {
        Self::build(engine, Preference::PreferHardware, Verify::Never, rng)
    }

    fn build(
        engine: &Engine,
        preference: Preference,
        verify: Verify,
        rng: &mut Rng,
    ) -> SoakResult<Self> {
        let format = match preference == Preference::RequireHardware || rng.u8(..4) == 0 {
            true => pick(rng, &[Format::Gzip, Format::Zlib, Format::Deflate]),
            false => pick(rng, Format::ALL),
        };
        let builder = || Codec::builder(format).engine(engine);
        let codec = builder().preference(preference).verify(verify);
        // IAA takes long inputs only at level 1.
        let codec = if rng.bool() { codec.level(1) } else { codec };
        Ok(Self {
            codec: codec.priority(pick(rng, &PRIORITIES)).build()?,
            cpu_codec: builder().preference(Preference::CpuOnly).build()?,
            preference,
        })
    }

    /// Whether `error` is allowed. If the CPU may take over, no device fault may reach the caller.
    pub fn may_fail_with(&self, error: &Error) -> bool {
        let is_declined =
            error.kind() == ErrorKind::Unsupported && error.cause().contains("IAA decodes");
        self.preference == Preference::RequireHardware
            && (is_declined
                || matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::StreamLost))
    }

    pub fn describe_failure(&self, wrong: impl ToString) -> Box<dyn error::Error + Send + Sync> {
        format!("{} under {:?}: {}", self.codec.format(), self.preference, wrong.to_string()).into()
    }
}
