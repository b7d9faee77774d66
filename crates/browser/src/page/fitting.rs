//! Fits a screenshot to the sizes of picture that models accept without shrinking them.

use glovebox_api::page::Bounds;

/// The strictest limits among the large providers' models, in pixels.
const MAX_SIDE: f64 = 1568.0;
const MAX_PIXELS: f64 = 1_150_000.0;

const MAX_TILES: usize = 6;

/// Ordinary text is no longer legible below this scale.
const MIN_LEGIBLE_SCALE: f64 = 0.6;

/// Which pictures to take of an area.
pub struct Plan {
    /// The parts of the area, measured from its own corner in CSS pixels.
    pub tiles: Vec<Bounds>,
    /// The pictures' pixels for each CSS pixel.
    pub scale: f64,
}

/// Returns the largest scale at which an area of this size fits one picture.
pub fn largest_scale(width: f64, height: f64) -> f64 {
    (MAX_SIDE / width.max(height)).min((MAX_PIXELS / (width * height)).sqrt())
}

/// Plans one picture if that stays legible or `may_tile` is false, and otherwise several.
pub fn plan(area: Bounds, wanted_scale: f64, may_tile: bool) -> Plan {
    let Bounds { width, height, .. } = area;
    let legible = MIN_LEGIBLE_SCALE.min(wanted_scale).min(MAX_SIDE / width);
    let scale_for = |tiles: usize| largest_scale(width, height / tiles as f64).min(wanted_scale);
    let most = if may_tile { MAX_TILES } else { 1 };
    let count = (1..most).find(|&tiles| scale_for(tiles) >= legible).unwrap_or(most);
    let scale = if may_tile { scale_for(count).max(legible) } else { scale_for(count) };

    let tallest = MAX_SIDE.min(MAX_PIXELS / (width * scale)) / scale;
    let tile_height = (height / count as f64).ceil().min(tallest.round());
    let tile = |index: usize| {
        let y = tile_height * index as f64;
        Bounds { x: 0.0, y, width, height: tile_height.min(height - y) }
    };
    Plan { tiles: (0..count).map(tile).collect(), scale }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_tile_is_within_the_limits_and_a_page_of_12000_pixels_is_whole() {
        for (width, height) in [(1280.0, 720.0), (1920.0, 1080.0), (1280.0, 12e3), (30.0, 4e3)] {
            let Plan { tiles, scale } = plan(Bounds { x: 0.0, y: 0.0, width, height }, 1.0, true);
            assert!(scale >= MIN_LEGIBLE_SCALE);
            assert_eq!(tiles.iter().map(|tile| tile.height).sum::<f64>(), height);
            for tile in tiles {
                assert!(largest_scale(tile.width, tile.height) >= scale * 0.999, "{tile:?}");
            }
        }
    }
}
