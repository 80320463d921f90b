//! A scripted model, platform fakes and a running product, for tests.

pub mod model;

pub use model::{Hold, Reply, Request, ScriptedModel};
