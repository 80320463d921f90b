//! Model profiles, keys and provider clients.
#![warn(missing_docs)]

mod model;

pub use model::*;
