//! A scripted model, platform fakes and a running product, for tests.

pub mod model;
pub mod telegram;

pub use model::{Hold, Reply, Request, ScriptedModel};
pub use telegram::FakeTelegram;
