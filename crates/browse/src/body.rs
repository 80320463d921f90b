//! From a response to its text, within the limit on size.

use std::io::Read;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use flate2::read::MultiGzDecoder;
use mime::Mime;
use reqwest::Response;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE};

use crate::Error;

/// In bytes, both before and after decompression.
pub const LIMIT: usize = 5_000_000;

/// A response's body as it was sent.
pub struct Body {
    bytes: Vec<u8>,
    gzipped: bool,
    media: Option<Mime>,
}

pub enum Text {
    Html(String),
    Plain(String),
}

impl Body {
    pub async fn read(mut response: Response) -> Result<Self, Error> {
        let header = |name| response.headers().get(name)?.to_str().ok();
        let media = header(CONTENT_TYPE).and_then(|media| media.parse::<Mime>().ok());
        if let Some(media) = media.as_ref().filter(|media| is_binary(media)) {
            return Err(Error::NotText(media.essence_str().to_owned()));
        }
        let gzipped = match header(CONTENT_ENCODING).map(str::to_ascii_lowercase).as_deref() {
            Some("gzip" | "x-gzip") => true,
            Some(other @ ("br" | "zstd" | "deflate")) => {
                return Err(Error::NotText(format!("compressed with {other}")));
            }
            _ => false,
        };
        let (announced, mut bytes) = (response.content_length().unwrap_or(0), Vec::new());
        while announced.max(bytes.len() as u64) <= LIMIT as u64 {
            match response.chunk().await? {
                Some(chunk) => bytes.extend_from_slice(&chunk),
                None => return Ok(Self { bytes, gzipped, media }),
            }
        }
        Err(Error::Large)
    }

    pub fn text(self) -> Result<Text, Error> {
        let bytes = if self.gzipped { gunzip(&self.bytes)? } else { self.bytes };
        let start = String::from_utf8_lossy(&bytes[..bytes.len().min(4096)]).to_ascii_lowercase();
        let is_markup = start.trim_start_matches('\u{feff}').trim_start().starts_with('<');
        let announced = self.media.as_ref().and_then(|media| media.get_param(mime::CHARSET));
        let encoding = announced
            .and_then(|label| Encoding::for_label(label.as_str().as_bytes()))
            .or_else(|| declared(&start).filter(|_| is_markup))
            .unwrap_or_else(|| if str::from_utf8(&bytes).is_ok() { UTF_8 } else { WINDOWS_1252 });
        // A byte-order mark overrules all of these.
        let text = encoding.decode(&bytes).0.into_owned();
        if crate::start_of(&text, 1024).contains('\0') {
            return Err(Error::NotText("binary data".to_owned()));
        }
        let is_html = match &self.media {
            Some(media) => matches!(media.subtype().as_str(), "html" | "xhtml"),
            None => is_markup,
        };
        Ok(if is_html { Text::Html(text) } else { Text::Plain(text) })
    }
}

fn is_binary(media: &Mime) -> bool {
    let pictures_or_sound = matches!(media.type_(), mime::IMAGE | mime::AUDIO | mime::VIDEO);
    media.subtype() == mime::PDF || pictures_or_sound && media.subtype() != mime::SVG
}

fn gunzip(packed: &[u8]) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let read = MultiGzDecoder::new(packed).take(LIMIT as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|_| Error::NotText("damaged gzip data".to_owned()))?;
    if bytes.len() > LIMIT { Err(Error::Large) } else { Ok(bytes) }
}

/// The encoding that a `<meta>` tag or an XML declaration names.
fn declared(start: &str) -> Option<&'static Encoding> {
    let (_, rest) = start.split_once("charset=").or_else(|| start.split_once("encoding="))?;
    let label = rest.split(['"', '\'', ' ', ';', '/', '>']).find(|word| !word.is_empty())?;
    // A page that says so in ASCII is not in UTF-16, whatever it says.
    Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding)
}
