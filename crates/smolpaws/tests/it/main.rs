//! The product from outside: the real binary, with fakes for the model and the platforms.
#![cfg(test)]

mod api;
mod cli;
mod confinement;
mod crash;
mod real_model;
mod relay;
mod world;
