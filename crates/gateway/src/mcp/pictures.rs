//! Words screenshots for a model.

use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_api::page::ScreenshotQuery;
use glovebox_browser::page::FittedPictures;
use rmcp::model::ContentBlock;

pub fn image(bytes: &[u8], media_type: &str) -> ContentBlock {
    ContentBlock::image(BASE64_STANDARD.encode(bytes), media_type)
}

/// Returns the pictures, and says how they relate to the page unless that is one to one.
pub fn describe(fitted: &FittedPictures, query: &ScreenshotQuery) -> Vec<ContentBlock> {
    let FittedPictures { pictures, scale, left_out } = fitted;
    let mut notes = Vec::new();
    if pictures.len() > 1 {
        notes.push(format!("These {} pictures run from the top down.", pictures.len()));
    }
    if *left_out >= 1.0 {
        notes.push(format!("The last {left_out:.0} px are left out; scroll there to see them."));
    }
    let shows_viewport = !query.full_page && query.reference.is_none();
    if shows_viewport && (scale - 1.0).abs() > 0.001 {
        notes.push(format!("Divide the picture's coordinates by {scale:.3} to point at the page."));
    }
    let images = pictures.iter().map(|picture| image(picture, query.format.media_type()));
    images.chain((!notes.is_empty()).then(|| ContentBlock::text(notes.join(" ")))).collect()
}
