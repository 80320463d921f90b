//! Model profiles, keys and provider clients.
//!
//! [`Profiles`] keeps the owner's profiles, and [`connect`] turns one into a [`Model`].

mod chat;
mod client;
mod failure;
mod model;
mod profile;
mod profiles;
mod provider;
mod secrets;
mod wire;

pub use client::connect;
pub use model::*;
pub use profile::Profile;
pub use profiles::{Env, Profiles};
pub use provider::{PROVIDERS, Provider};
pub use secrecy::{ExposeSecret, SecretString};
pub use secrets::SecretStore;
