//! Workspaces and the built-in tools.
