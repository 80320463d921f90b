#![cfg(test)]

mod desk;
mod editor;
mod sandbox;
mod search;
mod small_tools;
mod terminal;

/// The server that `checks/remote-workspace/run` has started, if it runs these tests.
async fn far_side() -> Option<desk::FarSide> {
    let url = std::env::var("SMOLPAWS_TEST_REMOTE_URL").ok()?;
    Some(desk::FarSide {
        url,
        key: std::env::var("SMOLPAWS_TEST_REMOTE_KEY").ok()?,
        _guard: Box::new(()),
    })
}
