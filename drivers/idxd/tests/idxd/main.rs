//! The drivers on the model, with no scheduler.

mod discovery;
mod dsa;
mod iaa;
mod queues;
mod rig;
