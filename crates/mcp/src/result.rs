//! From what a server answered to what the model sees.

use base64::prelude::{BASE64_STANDARD, Engine};
use imagesize::ImageType;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use smolpaws_agent::{Observation, Secrets};
use smolpaws_protocol::Content;

const TEXT_CHARS: usize = 40_000;
const IMAGES: usize = 4;
// An image that a provider refuses would stay in the history and fail every later request.
const IMAGE_BASE64_BYTES: usize = 5_000_000;
const IMAGE_SIDE: usize = 8000;

pub fn observation(
    outcome: Result<CallToolResult, String>,
    of_server: &Secrets,
    of_conversation: &Secrets,
) -> Observation {
    let is_error = outcome.as_ref().map_or(true, |result| result.is_error == Some(true));
    let (mut text, images) = outcome.map_or_else(|problem| (problem, Vec::new()), contents);
    of_server.mask(&mut text);
    let mut observation = Observation::ok(smolpaws_tools::clip(text, TEXT_CHARS, of_conversation));
    observation.content.extend(images);
    Observation { is_error, ..observation }
}

fn contents(result: CallToolResult) -> (String, Vec<Content>) {
    let (mut lines, mut images) = (Vec::new(), Vec::new());
    for block in result.content {
        lines.push(match block {
            ContentBlock::Text(block) => block.text,
            ContentBlock::Image(block) => match image(&block.data) {
                Some(image) if images.len() < IMAGES => {
                    images.push(image);
                    "[An image]".to_owned()
                }
                _ => "[An image is left out: too large, one too many, or unreadable]".to_owned(),
            },
            ContentBlock::Resource(block) => match block.resource {
                ResourceContents::TextResourceContents { text, .. } => text,
                _ => "[Binary data is left out]".to_owned(),
            },
            ContentBlock::ResourceLink(link) => format!("{}: {}", link.name, link.uri),
            _ => "[Content other than text or an image is left out]".to_owned(),
        });
    }
    if lines.is_empty() {
        let structured = result.structured_content.map(|value| value.to_string());
        lines.push(structured.unwrap_or_else(|| "(no output)".to_owned()));
    }
    (lines.join("\n"), images)
}

fn image(base64: &str) -> Option<Content> {
    let bytes =
        BASE64_STANDARD.decode(base64).ok().filter(|_| base64.len() <= IMAGE_BASE64_BYTES)?;
    let kind = match imagesize::image_type(&bytes).ok()? {
        ImageType::Png => "png",
        ImageType::Jpeg => "jpeg",
        ImageType::Gif => "gif",
        ImageType::Webp => "webp",
        _ => return None,
    };
    let size = imagesize::blob_size(&bytes).ok()?;
    let fits = size.width.max(size.height) <= IMAGE_SIDE;
    fits.then(|| Content::image(format!("data:image/{kind};base64,{base64}")))
}
