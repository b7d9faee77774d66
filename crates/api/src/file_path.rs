//! Checks the path of a session's file, so that it can never lead out of the session's folder.

use std::fmt;

use crate::Error;

const MAX_BYTES: usize = 1024;
const MAX_NAME_BYTES: usize = 255;
const MAX_DEPTH: usize = 16;

/// Room that a download's name leaves for a number that makes it unique.
const MAX_DOWNLOAD_BYTES: usize = 200;

/// A relative path of plain names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FilePath(String);

impl FilePath {
    /// Checks a path that a client wrote.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let is_plain = |name: &str| {
            !matches!(name, "" | "." | "..")
                && name.len() <= MAX_NAME_BYTES
                && !name.contains(is_odd)
        };
        if text.len() <= MAX_BYTES
            && text.split('/').count() <= MAX_DEPTH
            && text.split('/').all(is_plain)
        {
            return Ok(Self(text.into()));
        }
        Err(Error::Invalid(format!(
            "a path is up to {MAX_DEPTH} names with / between them, such as reports/a.csv, of at most \
             {MAX_BYTES} bytes in all, without .., backslashes or control characters"
        )))
    }

    /// Returns the candidate paths for a download that a page has named, the plainest first.
    pub fn for_download(name: &str) -> impl Iterator<Item = Self> + use<> {
        let name = name.replace(|c| c == '/' || is_odd(c), "_");
        let name = Some(name.trim_matches(['.', ' ']))
            .filter(|name| !name.is_empty())
            .unwrap_or("download");
        let dot = name.rfind('.').filter(|dot| name.len() - dot <= 16);
        let (stem, ending) = name.split_at(dot.unwrap_or(name.len()));
        let stem = stem[..stem.floor_char_boundary(MAX_DOWNLOAD_BYTES)].to_owned();
        let ending = ending.to_owned();
        (0..).map(move |copy| match copy {
            0 => Self(format!("downloads/{stem}{ending}")),
            _ => Self(format!("downloads/{stem} ({copy}){ending}")),
        })
    }

    /// Returns the path as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn is_odd(c: char) -> bool {
    c == '\\' || c.is_control()
}

impl fmt::Display for FilePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leads_out() {
        for bad in ["", "/a", "a/", "../a", "a/../b", "a/./b", "a\\b", "a\0", &"a/".repeat(17)] {
            assert!(FilePath::parse(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_download_of_any_name_has_a_plain_one() {
        for name in ["../../etc/passwd", "..", "", "a\nb", &"é".repeat(500)] {
            for path in FilePath::for_download(name).take(2) {
                assert!(
                    FilePath::parse(path.as_str()).is_ok() && path.0.matches('/').count() == 1,
                    "{path}"
                );
            }
        }
        assert_eq!(FilePath::for_download("a.csv").nth(2).unwrap().0, "downloads/a (2).csv");
    }
}
