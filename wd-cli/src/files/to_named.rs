//! `-o`: one input goes to a file that the user names, and is kept.

use std::path::Path;

use wd_comp::GzipHeader;

use super::{
    FileLocation, FileRun, coder::Outcome, input::Input, location::is_same_file, output::Output,
    source::Source,
};
use crate::{
    problem::{Problem, Result},
    stdio::Blocking,
    transfer::{self, SourcePermissions},
};

impl FileRun<'_> {
    pub(super) fn write_to_named(
        &self,
        path: &Path,
        source: &Source,
        input: &mut Input,
        header: Option<&GzipHeader>,
    ) -> Result<Outcome> {
        if let (Ok(old), Some(_)) = (FileLocation::named(path).stat(), source.size())
            && is_same_file(&old, &source.stat)
        {
            return Err(Problem::error(path, "is the input itself; not overwritten"));
        }
        if FileLocation::named(path).stat().is_ok_and(|old| self.coder.is_dictionary(&old)) {
            return Err(Problem::error(path, "is the dictionary; not overwritten"));
        }
        let mut target = transfer::Output::create(path, self.args.force)?;
        if let (Some(file), Some(_)) = (input.file(), source.size()) {
            target.limit_to(SourcePermissions::of(file, Some(&source.stat)))?;
        }
        let file = target.descriptor()?;
        let mut writer = Blocking(file);
        let output =
            Output::new(&mut writer, path).with_holes_in(target.is_new_file().then_some(file));
        let outcome = self.coder.run(source, input, header, output)?;
        target.complete().map(|()| outcome)
    }
}
