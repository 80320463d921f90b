//! Markdown parsed once, then split and rendered for a platform.
