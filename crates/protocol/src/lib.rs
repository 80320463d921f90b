//! The OpenHands wire types. No I/O happens here.
//!
//! OpenHands' Python client rejects unknown fields in events, so [`Event`] and what it holds carry
//! upstream's fields and no others. Requests are read leniently: extra fields are ignored.

mod agent;
mod bash;
mod conversation;
mod event;
mod lanes;
mod message;
mod tool;

pub use agent::*;
pub use bash::*;
pub use conversation::*;
pub use event::*;
pub use lanes::*;
pub use message::*;
pub use tool::*;

/// The release of OpenHands whose contract these types follow.
pub const UPSTREAM_VERSION: &str = include_str!("../UPSTREAM_VERSION").trim_ascii();

/// A JSON object.
pub type Object = serde_json::Map<String, serde_json::Value>;

/// Reads null as the default: clients send it for fields that they mean to leave out.
pub fn or_default<'de, D, T>(field: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    Ok(<Option<T> as serde::Deserialize>::deserialize(field)?.unwrap_or_default())
}

fn yes() -> bool {
    true
}
