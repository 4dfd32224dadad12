//! What `wd send` says of its source when it connects.

use super::permissions::SourcePermissions;

const SHAPE_PREFIX: &[u8] = b"sized";

pub struct Purpose {
    pub permissions: SourcePermissions,
    /// Only for a source that can be read again, and so resumed.
    pub shape: Option<Shape>,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub len: u64,
    pub has_holes: bool,
}

impl Purpose {
    pub fn to_bytes(&self) -> Vec<u8> {
        let shape = self.shape.map(|Shape { len, has_holes }| {
            [SHAPE_PREFIX, &len.to_le_bytes(), &[has_holes.into()]].concat()
        });
        [shape.unwrap_or_default(), self.permissions.to_purpose()].concat()
    }

    /// `None` if the connection is not for a file.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let Some(rest) = bytes.strip_prefix(SHAPE_PREFIX) else {
            return Some(Self {
                permissions: SourcePermissions::from_purpose(bytes)?,
                shape: None,
            });
        };
        let (&len, rest) = rest.split_first_chunk()?;
        let (&has_holes, rest) = rest.split_first()?;
        let len = u64::try_from(i64::from_le_bytes(len)).ok()?;
        let shape = Some(Shape { len, has_holes: has_holes != 0 });
        Some(Self { permissions: SourcePermissions::from_purpose(rest)?, shape })
    }
}
