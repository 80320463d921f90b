#![cfg(test)]

mod failures;
mod llama_server;
mod prices;
mod profiles;
mod replies;
mod requests;
mod secrets;
mod support;
