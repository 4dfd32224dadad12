//! The scheduler on an operation of the tests' own, which shows that it needs to know none.

mod broken_queues;
mod channels;
mod fairness;
mod health;
mod mishaps;
mod policies;
mod presence;
mod scarce_queues;
mod terms;
mod toy;
mod verification;
mod waiting;
mod workers;
