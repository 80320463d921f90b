//! Model profiles, keys and provider clients.
//!
//! [`Profiles`] keeps the owner's profiles, and [`connect`] turns one into a [`Model`].

mod chat;
mod client;
mod failover;
mod failure;
mod model;
mod prices;
mod profile;
mod profiles;
mod provider;
mod secrets;
mod wire;

pub use client::connect;
pub use failover::{Failover, Outages};
pub use model::*;
pub use prices::{Price, Tariff};
pub use profile::Profile;
pub use profiles::{Env, Profiles};
pub use provider::{PROVIDERS, Provider};
pub use secrecy::{ExposeSecret, SecretString};
pub use secrets::SecretStore;
