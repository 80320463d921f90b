//! A scripted model, platform fakes and a running product, for tests.

mod chatgpt;
pub mod model;
mod product;
pub mod telegram;

pub use chatgpt::FakeChatGpt;
pub use model::{Hold, Reply, Request, ScriptedModel};
pub use product::{Product, Ran, soon};
pub use telegram::FakeTelegram;
