//! The names and numbers with which Python describes a codec.

use std::sync::Arc;

use pyo3::prelude::*;
use wd_comp::{Codec, CodecBuilder, Format};
use wd_core::wait::lock::Mutex;

use crate::error::{OrRaise, invalid};

/// How many codecs the module's functions keep.
const MAX_CACHED: usize = 32;
/// zlib's name for its default level.
const Z_DEFAULT_COMPRESSION: i32 = -1;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Settings {
    pub(crate) format: Format,
    pub(crate) is_bgzf: bool,
    pub(crate) level: Option<i32>,
    pub(crate) max_output: Option<u64>,
}

impl Settings {
    pub(crate) fn new(format: Format) -> Self {
        Self { format, is_bgzf: false, level: None, max_output: None }
    }

    pub(crate) fn named(format: &str) -> PyResult<Self> {
        if format.trim().eq_ignore_ascii_case("bgzf") {
            return Ok(Self { is_bgzf: true, ..Self::new(Format::Gzip) });
        }
        let unknown = |error: wd_comp::Error| invalid(format!("{}, bgzf", error.cause()));
        format.parse().map(Self::new).map_err(unknown)
    }

    pub(crate) fn builder(self) -> CodecBuilder {
        let is_set = |&level: &i32| !(self.format.is_deflate() && level == Z_DEFAULT_COMPRESSION);
        Codec::builder(self.format)
            .bgzf(self.is_bgzf)
            .level(self.level.filter(is_set).unwrap_or(self.format.default_level()))
            .max_output(self.max_output.unwrap_or(u64::MAX))
    }

    /// Building a codec takes longer than compressing a page, so recent ones are kept.
    pub(crate) fn cached(self, _: Python<'_>) -> PyResult<Arc<Codec>> {
        static CACHE: Mutex<Vec<(Settings, Arc<Codec>)>> = Mutex::new(Vec::new());
        if let Some((_, codec)) = CACHE.lock().iter().find(|(settings, _)| *settings == self) {
            return Ok(codec.clone());
        }
        let codec = Arc::new(self.builder().build().or_raise()?);
        let mut cache = CACHE.lock();
        cache.truncate(MAX_CACHED - 1);
        cache.insert(0, (self, codec.clone()));
        Ok(codec)
    }
}

/// The value that has `name` among `choices`, for the argument `what`.
pub(crate) fn choose<T: Copy>(what: &str, name: &str, choices: &[(&str, T)]) -> PyResult<T> {
    let found = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(name.trim()));
    found.map(|&(_, value)| value).ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(|&(name, _)| name)).join(", ");
        invalid(format!("unknown {what} {name:?}; use one of {names}"))
    })
}
