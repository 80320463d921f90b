//! Admission, intake and outbox between a bridge and the server.

mod bridge;

pub use bridge::*;
