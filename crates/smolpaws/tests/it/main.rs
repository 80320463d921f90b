//! The product from outside: the real binary, with fakes for the model and the platforms.
#![cfg(test)]

mod api;
mod world;
