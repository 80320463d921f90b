#![cfg(test)]

mod failures;
mod formats;
mod llama_server;
mod prices;
mod profiles;
mod replies;
mod requests;
mod round_trip;
mod secrets;
mod strictness;
mod support;
