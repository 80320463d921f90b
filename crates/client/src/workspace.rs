//! Commands and files on the server's machine.

use std::time::Duration;

use reqwest::Method;
use reqwest::multipart::{Form, Part};
use smolpaws_protocol::{BashOutput, ExecuteBashRequest};

use crate::{Client, Error, Result, read, send};

impl Client {
    /// Runs a command, and waits for all of its output.
    pub async fn execute(&self, command: &ExecuteBashRequest) -> Result<BashOutput> {
        let patience = Duration::from_secs(u64::from(command.timeout) + 15);
        let request = self.request(Method::POST, "/api/bash/execute_bash_command");
        read(request.json(command).timeout(patience)).await
    }

    /// Makes or replaces the file at the absolute `path`.
    pub async fn upload(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        let form = Form::new().part("file", Part::bytes(bytes).file_name("file"));
        let request = self.request(Method::POST, "/api/file/upload").query(&[("path", path)]);
        send(request.multipart(form)).await.map(drop)
    }

    /// The file at the absolute `path`, which may hold `limit` bytes at most.
    pub async fn download(&self, path: &str, limit: usize) -> Result<Vec<u8>> {
        let request = self.request(Method::GET, "/api/file/download").query(&[("path", path)]);
        let (mut response, mut bytes) = (send(request).await?, Vec::new());
        while let Some(chunk) = response.chunk().await? {
            bytes.extend(chunk);
            if bytes.len() > limit {
                let detail = format!("{path} is larger than the limit of {limit} bytes");
                return Err(Error::Refused { status: 413, detail });
            }
        }
        Ok(bytes)
    }

    /// Makes the folder at the absolute `path`, and those above it.
    pub async fn create_directory(&self, path: &str) -> Result<()> {
        let request = self.request(Method::POST, "/api/file/create_directory");
        send(request.query(&[("path", path)])).await.map(drop)
    }
}
