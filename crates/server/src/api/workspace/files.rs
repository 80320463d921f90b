//! `/file`: uploads and downloads. And `/workspace`, a conversation's folder as a web site.

use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use axum::Json;
use axum::extract::multipart::{MultipartError, MultipartRejection};
use axum::extract::{DefaultBodyLimit, Multipart};
use axum::http::header::{self, HeaderMap};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use smolpaws_sandbox::{Files, Kind};
use tokio::io::AsyncReadExt;
use tokio::runtime::Handle;
use tokio_util::io::{ReaderStream, StreamReader, SyncIoBridge};
use utoipa::{IntoParams, ToSchema};

use super::{Place, absolute, trajectory};
use crate::Error;
use crate::api::extract::check_length;
use crate::api::{Answer, Params, Routes, Segments, Success, done};
use crate::routes;

/// Of a whole request, in bytes.
const UPLOAD_LIMIT: usize = 1 << 30;
/// An upload holds a thread, so it may not stall for longer.
const STALL: Duration = Duration::from_secs(60);

pub fn routes() -> Routes {
    routes!(upload_file)
        .map(|router| router.layer(DefaultBodyLimit::max(UPLOAD_LIMIT)))
        .merge(routes!(download_file))
        .merge(routes!(create_directory))
        .merge(trajectory::routes())
}

pub fn site_routes() -> Routes {
    // The router and the description spell a wildcard differently.
    #[derive(utoipa::OpenApi)]
    #[openapi(paths(serve_workspace, serve_workspace_file))]
    struct Described;

    Routes::described(<Described as utoipa::OpenApi>::openapi)
        .route("/workspace", get(serve_workspace))
        .route("/workspace/", get(serve_workspace))
        .route("/workspace/{*file_path}", get(serve_workspace_file))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Target {
    /// An absolute path.
    path: String,
}

/// A file's bytes.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
pub struct Binary(#[expect(dead_code, reason = "it only describes")] Vec<u8>);

#[derive(ToSchema)]
struct Upload {
    #[expect(dead_code, reason = "it only describes")]
    file: Binary,
}

#[derive(Serialize, ToSchema)]
struct Uploaded {
    success: bool,
    file_size: u64,
}

/// Makes or replaces a file, with its folders. An upload that breaks off changes no file.
#[utoipa::path(post, path = "/file/upload", params(Target), responses((status = OK, body = Uploaded)),
    request_body(content = Upload, content_type = "multipart/form-data"))]
async fn upload_file(
    place: Place,
    Params(target): Params<Target>,
    headers: HeaderMap,
    form: Result<Multipart, MultipartRejection>,
) -> Answer<Uploaded> {
    check_length(&headers, UPLOAD_LIMIT)?;
    let form = form.map_err(|_| Error::invalid("body", "must be multipart/form-data"))?;
    let path = absolute(target.path)?;
    let file_size = place.files(move |files| receive(files, &path, form)).await?;
    Ok(Json(Uploaded { success: true, file_size }))
}

fn receive(files: &Files, path: &Path, mut form: Multipart) -> Result<u64, Error> {
    loop {
        let field = Handle::current().block_on(arrival(form.next_field()))?;
        let field = field.ok_or_else(|| Error::invalid("body.file", "missing field `file`"))?;
        if field.name() == Some("file") {
            let chunks = stream::try_unfold(field, async |mut field| {
                let chunk = arrival(field.chunk()).await.map_err(io::Error::other)?;
                io::Result::Ok(chunk.map(|chunk| (chunk, field)))
            });
            let bytes = SyncIoBridge::new(StreamReader::new(chunks.boxed_local()));
            return Ok(files.write_from(path, bytes)?);
        }
    }
}

async fn arrival<T>(part: impl Future<Output = Result<T, MultipartError>>) -> Result<T, Error> {
    let stalled = |_| Error::BadRequest("The upload stalled.".to_owned());
    let part = tokio::time::timeout(STALL, part).await.map_err(stalled)?;
    part.map_err(|error| match error.status().as_u16() {
        413 => Error::TooLarge(UPLOAD_LIMIT),
        _ => Error::BadRequest(format!("The upload cannot be read: {}", error.body_text())),
    })
}

#[utoipa::path(get, path = "/file/download", params(Target),
    responses((status = OK, body = Binary, content_type = "application/octet-stream")))]
async fn download_file(place: Place, Params(target): Params<Target>) -> Result<Response, Error> {
    let path = absolute(target.path)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok(attachment(place.files(move |files| Ok(files.open(&path)?)).await?, &name))
}

/// Makes a folder and those above it.
#[utoipa::path(post, path = "/file/create_directory", params(Target), responses((status = OK, body = Success)))]
async fn create_directory(place: Place, Params(target): Params<Target>) -> Answer {
    let path = absolute(target.path)?;
    done(place.files(move |files| Ok(files.create_folder(&path)?)).await)
}

/// The workspace's `index.html`.
#[utoipa::path(get, path = "/workspace", responses((status = OK, body = Binary, content_type = "*/*")))]
async fn serve_workspace(place: Place) -> Result<Response, Error> {
    serve_workspace_file(place, Segments(InWorkspace { file_path: PathBuf::new() })).await
}

#[derive(Deserialize)]
struct InWorkspace {
    file_path: PathBuf,
}

/// A file of the workspace, or a folder's `index.html`.
#[utoipa::path(get, path = "/workspace/{file_path}", responses((status = OK, body = Binary, content_type = "*/*")))]
async fn serve_workspace_file(
    place: Place,
    Segments(InWorkspace { file_path: mut path }): Segments<InWorkspace>,
) -> Result<Response, Error> {
    if path.components().any(|part| matches!(part, Component::RootDir | Component::ParentDir)) {
        return Err(Error::BadRequest("Path is outside the workspace".to_owned()));
    }
    let opened = place.files(move |files| {
        if files.metadata(&path)?.kind == Kind::Folder {
            path.push("index.html");
        }
        Ok((files.open(&path)?, mime_guess::from_path(path).first_or_octet_stream()))
    });
    let (file, kind) = opened.await?;
    let charset = if kind.type_() == "text" { "; charset=utf-8" } else { "" };
    Ok(send(file, format!("{kind}{charset}")))
}

pub(super) fn attachment(file: File, name: &str) -> Response {
    let name: String = url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
    let name = name.replace('+', "%20").replace('*', "%2A");
    let disposition = match name.contains('%') {
        true => format!("attachment; filename*=utf-8''{name}"),
        false => format!("attachment; filename=\"{name}\""),
    };
    let response = send(file, "application/octet-stream".to_owned());
    ([(header::CONTENT_DISPOSITION, disposition)], response).into_response()
}

/// An agent may have written the file, so a browser runs nothing in it and gives it no origin.
fn send(file: File, content_type: String) -> Response {
    let length = file.metadata().map_or(0, |metadata| metadata.len());
    let bytes = ReaderStream::with_capacity(tokio::fs::File::from(file).take(length), 256 << 10);
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_LENGTH, length.to_string()),
        (header::CONTENT_SECURITY_POLICY, "sandbox".to_owned()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
        (header::CACHE_CONTROL, "no-store".to_owned()),
    ];
    (headers, axum::body::Body::from_stream(bytes)).into_response()
}
