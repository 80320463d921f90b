//! The product from outside: the real binary, with fakes for the model and the platforms.
#![cfg(test)]

mod api;
mod approvals;
mod budgets;
mod chatgpt;
mod cli;
mod commands;
mod confinement;
mod context;
mod crash;
mod failover;
mod heartbeat;
mod mcp;
mod reach;
mod real_mcp;
mod real_model;
mod rejected;
mod relay;
#[cfg(target_os = "linux")]
mod remote;
mod scopes;
mod selection;
mod settings;
mod skills;
mod task_faults;
mod tasks;
mod usage;
mod workspace;
mod world;
