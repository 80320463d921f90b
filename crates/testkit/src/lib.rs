//! A scripted model, platform fakes and a running product, for tests.
