//! What can be called.

use std::{fmt, marker::PhantomData};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// What can be a call's input or output. It travels in postcard's format, which has no field names:
/// to change a type, make a new version of the procedure.
pub trait Message: Serialize + DeserializeOwned + 'static {}

impl<T: Serialize + DeserializeOwned + 'static> Message for T {}

/// A procedure's number, in CaRT's three parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Opcode {
    /// The protocol. Those from 0xf0 are wd's own.
    pub base: u8,
    /// The protocol's version.
    pub version: u8,
    /// The procedure within that version.
    pub index: u16,
}

impl fmt::Display for Opcode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#04x}.{}.{}", self.base, self.version, self.index)
    }
}

/// An opcode with its input and output types. Both sides use the same constant.
pub struct Procedure<I, O> {
    opcode: Opcode,
    types: PhantomData<fn(I) -> O>,
}

impl<I, O> Procedure<I, O> {
    /// The procedure with this [`Opcode`].
    pub const fn new(base: u8, version: u8, index: u16) -> Self {
        Self { opcode: Opcode { base, version, index }, types: PhantomData }
    }

    /// Its number.
    pub const fn opcode(self) -> Opcode {
        self.opcode
    }
}

impl<I, O> Clone for Procedure<I, O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<I, O> Copy for Procedure<I, O> {}

impl<I, O> fmt::Debug for Procedure<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Procedure({})", self.opcode)
    }
}
