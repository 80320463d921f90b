//! A conversation as a zip file, in the layout that upstream keeps on disk.

use std::fs::File;
use std::io::{Seek, Write};

use axum::response::Response;
use serde::Deserialize;
use serde_json::json;
use smolpaws_protocol::ConversationInfo;
use tokio::runtime::Handle;
use uuid::Uuid;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::files::{Binary, attachment};
use super::{Place, blocking};
use crate::api::Segments;
use crate::log::EventQuery;
use crate::{Error, Server};

pub fn routes() -> crate::api::Routes {
    crate::routes!(download_trajectory)
}

#[derive(Deserialize)]
pub struct Named {
    id: Uuid,
}

/// A conversation's settings and events as a zip file, without its secrets.
#[utoipa::path(get, path = "/file/download-trajectory/{id}",
    responses((status = OK, body = Binary, content_type = "application/octet-stream")))]
pub(super) async fn download_trajectory(
    place: Place,
    Segments(Named { id }): Segments<Named>,
) -> Result<Response, Error> {
    if place.owner().is_some_and(|owner| owner != id) {
        return Err(Error::invalid("path.id", "must be this conversation's"));
    }
    let info = place.server.get(id)?.info().await?;
    let file = blocking(move || archive(&place.server, &info)).await?;
    Ok(attachment(file, &format!("{}.zip", id.simple())))
}

fn archive(server: &Server, info: &ConversationInfo) -> Result<File, Error> {
    let mut zip = ZipWriter::new(tempfile::tempfile().map_err(unwritable)?);
    let mut add = |name: &str, json: &str| {
        let name = format!("{}/{name}", info.id.simple());
        zip.start_file(name, SimpleFileOptions::default()).map_err(unwritable)?;
        zip.write_all(json.as_bytes()).map_err(unwritable)
    };
    let state = json!(info).to_string();
    add("meta.json", &state)?;
    add("base_state.json", &state)?;
    let (mut query, mut numbers) = (EventQuery::default(), 0..);
    loop {
        let page = Handle::current().block_on(server.log.events(info.id, query.clone()))?;
        for (event, number) in page.items.iter().zip(&mut numbers) {
            add(&format!("events/event-{number:05}-{}.json", event.id), event.json.get())?;
        }
        query.page_id = page.next_page_id;
        if query.page_id.is_none() {
            let mut file = zip.finish().map_err(unwritable)?;
            return file.rewind().map(|()| file).map_err(unwritable);
        }
    }
}

fn unwritable(error: impl std::error::Error) -> Error {
    Error::DiskFull(format!("The archive cannot be written to the temporary folder: {error}"))
}
