//! Model profiles, keys and provider clients.
//!
//! [`Profiles`] keeps the owner's profiles, and [`connect`] turns one into a [`Model`].

mod capabilities;
mod chat;
mod chatgpt;
mod client;
mod failover;
mod failure;
mod gemini;
mod history;
mod messages;
mod model;
mod origin;
mod prices;
mod profile;
mod profiles;
mod provider;
mod responses;
mod schema;
mod secrets;
mod wire;

pub use chatgpt::{Account, ChatGpt, DeviceLogin};
pub use client::connect;
pub use failover::{Failover, Outages};
pub use model::*;
pub use prices::{Price, Tariff};
pub use profile::{AuthType, Profile};
pub use profiles::{Env, HOW_TO_ADD, Profiles, is_name as is_profile_name};
pub use provider::{Format, PROVIDERS, Provider};
pub use secrecy::{ExposeSecret, SecretString};
pub use secrets::SecretStore;
