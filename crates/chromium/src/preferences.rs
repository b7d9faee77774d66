//! Reads the `Preferences` file of a profile, into which Selenium writes its `prefs`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

/// The value of a content setting that blocks the content.
const BLOCK: u8 = 2;

const CONTENT_SETTINGS: [&str; 2] =
    ["profile.default_content_setting_values", "profile.managed_default_content_settings"];

/// Besides the content settings, the preferences in these groups change what pages see or may do.
const OTHER_GROUPS: [&str; 3] = ["plugins", "proxy", "webkit.webprefs"];

/// ChromeDriver always sets this one.
const SET_BY_DEFAULT: &str = "profile.default_content_setting_values.geolocation";

#[derive(Debug, Default, PartialEq)]
pub struct Preferences {
    pub download_folder: Option<PathBuf>,
    pub locale: Option<String>,
    pub blocks_images: bool,
    /// The names of those that may matter, and cannot be honoured.
    pub left_out: Vec<String>,
}

impl Preferences {
    /// A file that is missing or damaged gives the defaults, as it does in Chromium.
    pub fn read(profile: &Path) -> Self {
        let bytes = fs::read(profile.join("Preferences")).unwrap_or_default();
        Self::from_json(&serde_json::from_slice(&bytes).unwrap_or_default())
    }

    fn from_json(json: &Value) -> Self {
        let get = |name: &str| name.split('.').fold(json, |group, key| &group[key]);
        let mut languages = get("intl.accept_languages").as_str().unwrap_or_default().split(',');
        let mut preferences = Self {
            download_folder: get("download.default_directory").as_str().map(PathBuf::from),
            locale: languages.find(|tag| !tag.is_empty()).map(String::from),
            ..Self::default()
        };
        for group in CONTENT_SETTINGS.into_iter().chain(OTHER_GROUPS) {
            for (key, value) in get(group).as_object().into_iter().flatten() {
                let name = format!("{group}.{key}");
                if key == "images" && CONTENT_SETTINGS.contains(&group) {
                    preferences.blocks_images |= *value == BLOCK;
                } else if name != SET_BY_DEFAULT {
                    preferences.left_out.push(name);
                }
            }
        }
        preferences
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_preference_that_matters_is_honoured_or_named() {
        let profile = json!({
            "default_content_setting_values": {"geolocation": 1},
            "managed_default_content_settings": {"images": 2, "javascript": 2},
        });
        let json = json!({"intl": {"accept_languages": "fr-FR,fr"}, "profile": profile});
        let expected = Preferences {
            download_folder: None,
            locale: Some("fr-FR".into()),
            blocks_images: true,
            left_out: vec!["profile.managed_default_content_settings.javascript".into()],
        };
        assert_eq!(Preferences::from_json(&json), expected);
    }
}
