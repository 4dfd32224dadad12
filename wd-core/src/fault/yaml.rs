//! Reads YAML event by event. It builds no tree, so aliases and nesting cannot eat memory or stack.

use std::str::Chars;

use yaml_rust2::{Event, parser::Parser, scanner::TScalarStyle};

/// What is wrong, and where.
pub(super) struct YamlError {
    pub(super) line: usize,
    pub(super) message: String,
}

pub(super) type Parsed<T> = Result<T, YamlError>;

/// A key of a map, in lower case.
pub(super) struct Key {
    pub(super) name: String,
    line: usize,
}

impl Key {
    pub(super) fn error(&self, message: impl AsRef<str>) -> YamlError {
        YamlError { line: self.line, message: format!("key {:?}: {}", self.name, message.as_ref()) }
    }
}

pub(super) struct Reader<'a> {
    parser: Parser<Chars<'a>>,
    line: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { parser: Parser::new_from_str(text), line: 1 }
    }

    pub(super) fn error(&self, message: impl Into<String>) -> YamlError {
        YamlError { line: self.line, message: message.into() }
    }

    /// Reads the whole text as one map. `value` must read each key's value.
    pub(super) fn document(
        mut self,
        mut value: impl FnMut(&mut Self, &Key) -> Parsed<()>,
    ) -> Parsed<()> {
        let mut seen_map = false;
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(()),
                Event::StreamStart | Event::DocumentStart | Event::DocumentEnd => {}
                event if is_null(&event) => {}
                _ if seen_map => return Err(self.error("there is a second YAML document")),
                Event::MappingStart(..) => {
                    seen_map = true;
                    self.rest_of_map(&mut value)?;
                }
                _ => return Err(self.error("expected `key: value`")),
            }
        }
    }

    /// Reads the value of `key` as a list of maps. `item` must call [`Self::rest_of_map`].
    pub(super) fn list_of_maps(
        &mut self,
        key: &Key,
        mut item: impl FnMut(&mut Self) -> Parsed<()>,
    ) -> Parsed<()> {
        match self.next()? {
            Event::SequenceStart(..) => {}
            event if is_null(&event) => return Ok(()),
            _ => return Err(key.error("expected a list; start each entry with `- `")),
        }
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(()),
                Event::MappingStart(..) => item(self)?,
                _ => return Err(self.error(format!("expected `key: value` in {:?}", key.name))),
            }
        }
    }

    /// Reads a map that has begun. `value` must read each key's value, or refuse the key.
    pub(super) fn rest_of_map(
        &mut self,
        mut value: impl FnMut(&mut Self, &Key) -> Parsed<()>,
    ) -> Parsed<()> {
        let mut seen = Vec::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd => return Ok(()),
                Event::Scalar(name, ..) => {
                    Key { name: name.trim().to_ascii_lowercase(), line: self.line }
                }
                _ => return Err(self.error("expected a key")),
            };
            if seen.contains(&key.name) {
                return Err(key.error("given twice"));
            }
            value(self, &key)?;
            seen.push(key.name);
        }
    }

    /// Reads the value of `key` as text.
    pub(super) fn text(&mut self, key: &Key) -> Parsed<String> {
        match self.next()? {
            Event::Scalar(text, ..) if text.contains(char::REPLACEMENT_CHARACTER) => {
                Err(key.error("the value is not valid text; save the file as UTF-8"))
            }
            Event::Scalar(text, ..) => Ok(text),
            _ => Err(key.error("expected one value, not a list or a map")),
        }
    }

    fn next(&mut self) -> Parsed<Event> {
        let (event, marker) = self.parser.next_token().map_err(|error| YamlError {
            line: error.marker().line(),
            message: format!("not valid YAML: {}", error.info().replace(char::is_control, "?")),
        })?;
        self.line = marker.line();
        match event {
            Event::Alias(_) => Err(self.error("aliases are not supported; write the value out")),
            event => Ok(event),
        }
    }
}

fn is_null(event: &Event) -> bool {
    matches!(event, Event::Scalar(text, TScalarStyle::Plain, ..)
        if matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"))
}
