//! What every request passes first: origin, key and the state of the disk.

use axum::extract::{Request, State};
use axum::http::header::{HOST, ORIGIN};
use axum::http::{HeaderMap, HeaderValue, Method};
use axum::middleware::Next;
use axum::response::Response;
use futures_util::FutureExt;
use smolpaws_protocol::KEY_HEADER;
use subtle::ConstantTimeEq;
use tower_http::cors::{AllowHeaders, AllowMethods, CorsLayer};

use super::Api;
use crate::Error;

const PUBLIC: [&str; 6] = ["/", "/health", "/alive", "/ready", "/server_info", "/openapi.json"];

/// Who may use the API.
pub struct Access {
    /// Any of these makes its holder the owner.
    pub keys: Vec<String>,
    /// Web pages from elsewhere that may call it, such as `http://localhost:3000`.
    pub origins: Vec<String>,
}

impl Access {
    pub(super) fn accepts(&self, offered: &[u8]) -> bool {
        self.keys.iter().any(|key| !key.is_empty() && key.as_bytes().ct_eq(offered).into())
    }

    pub(super) fn accepts_header(&self, headers: &HeaderMap) -> bool {
        headers.get(KEY_HEADER).is_some_and(|key| self.accepts(key.as_bytes()))
    }

    /// A page may call if it is listed, or if we served it. A name that merely resolves to us
    /// does not count as ours, since anyone can make theirs do that.
    fn admits_page(&self, origin: &str, host: &str) -> bool {
        let ours = origin.strip_prefix("http://") == Some(host)
            && url::Url::parse(origin)
                .is_ok_and(|url| url.domain().is_none_or(|name| name == "localhost"));
        ours || self.origins.iter().any(|listed| listed == origin)
    }

    pub(super) fn cors(&self) -> CorsLayer {
        let origins = self.origins.iter().filter_map(|origin| HeaderValue::from_str(origin).ok());
        CorsLayer::new()
            .allow_origin(origins.filter(|origin| origin != "*").collect::<Vec<_>>())
            .allow_credentials(true)
            .allow_methods(AllowMethods::mirror_request())
            .allow_headers(AllowHeaders::mirror_request())
    }
}

pub async fn guard(
    State(api): State<Api>,
    request: Request,
    next: Next,
) -> Result<Response, Error> {
    let headers = request.headers();
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    if let Some(origin) = header(ORIGIN)
        && !api.access.admits_page(origin, header(HOST).unwrap_or_default())
    {
        let fix = "Add it to `allow_origins` under [server] in config.toml";
        return Err(Error::Forbidden(format!(
            "Pages from {origin} may not call this server. {fix}."
        )));
    }
    let path = request.uri().path();
    // A socket may bring its key in its first frame.
    if PUBLIC.contains(&path) || path.starts_with("/sockets/") {
        return Ok(next.run(request).await);
    }
    if !api.access.accepts_header(headers) {
        return Err(Error::Unauthorized);
    }
    if request.method() == Method::GET {
        return Ok(next.run(request).await);
    }
    let store = &api.server.log.store;
    if let Some(trouble) = store.trouble().now_or_never() {
        return Err(Error::DiskFull(trouble));
    }
    tokio::select! {
        biased;
        response = next.run(request) => Ok(response),
        trouble = store.trouble() => Err(Error::DiskFull(trouble)),
    }
}
