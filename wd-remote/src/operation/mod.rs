//! What the protocol must know of an operation. The server and the driver are generic over it.
//!
//! An operation is served once it implements [`Served`], and has a line in [`Offers`] and in
//! `ServerBuilder::build`.

pub(crate) mod compression;
mod summing;

use std::fmt::Debug;

use wd_core::{Operation, Result, comp::Compression, sum::Summing};
use wd_rpc::{Message, Procedure};
use wd_sched::BuiltinDrivers;

use crate::protocol::{Answer, BASE, Offer, RunRequest, VERSION};

/// An operation that servers offer.
pub(crate) trait Served: Operation {
    /// A kind of task with the settings that devices choose by. Offers list these.
    type Work: Message + Copy + Debug + PartialEq + Send + Sync;
    /// The rest of a request's settings.
    type Arguments: Message + Copy + Send + Sync;
    /// [`Operation::Detail`] on the wire.
    type Report: Message + Send + Sync;

    /// Its place in the protocol, which gives it two procedures.
    const NUMBER: u16;
    const OFFER: Procedure<(), Offer<Self>> = Procedure::new(BASE, VERSION, 2 * Self::NUMBER);
    /// Runs one job. The job's own failure is part of the output, so an error of the call always
    /// means that the link or the server has failed.
    const RUN: Procedure<RunRequest<Self>, Answer<Self>> =
        Procedure::new(BASE, VERSION, 2 * Self::NUMBER + 1);
    /// The drivers that its algorithm crate gives an engine.
    const DRIVERS: BuiltinDrivers<Self>;
    /// The tasks that a server offers, if its engine does.
    const TASKS: &'static [Self::Task];

    /// The settings with which it offers them.
    fn setups() -> impl Iterator<Item = Self::Setup>;

    /// Whether one session serves both.
    fn is_same_setup(one: &Self::Setup, other: &Self::Setup) -> bool;

    /// `None` for what the protocol does not carry.
    fn encode(setup: &Self::Setup, task: Self::Task) -> Option<(Self::Work, Self::Arguments)>;

    /// Reads and checks what a client sent.
    fn decode(work: Self::Work, arguments: Self::Arguments) -> Result<(Self::Setup, Self::Task)>;

    /// Whether this version of wd knows what a server offers.
    fn is_known(work: Self::Work) -> bool;

    fn report(detail: Self::Detail) -> Self::Report;

    fn detail(report: Self::Report) -> Self::Detail;

    /// This operation's part of a server's offers.
    fn offer(offers: &Offers) -> &Offer<Self>;
}

/// All that one server offers.
pub(crate) struct Offers {
    pub(crate) compression: Offer<Compression>,
    pub(crate) summing: Offer<Summing>,
}

impl Offers {
    /// Whether any of it is work that this version of wd knows.
    pub(crate) fn is_usable(&self) -> bool {
        self.compression.is_usable() || self.summing.is_usable()
    }
}
