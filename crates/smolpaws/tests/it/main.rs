//! The product from outside: the real binary, with fakes for the model and the platforms.
#![cfg(test)]

mod api;
mod budgets;
mod chatgpt;
mod cli;
mod confinement;
mod crash;
mod failover;
mod mcp;
mod reach;
mod real_mcp;
mod real_model;
mod rejected;
mod relay;
#[cfg(target_os = "linux")]
mod remote;
mod selection;
mod settings;
mod skills;
mod usage;
mod workspace;
mod world;
