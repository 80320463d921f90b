#![cfg(test)]

mod failures;
mod llama_server;
mod profiles;
mod replies;
mod requests;
mod secrets;
mod support;
