//! Gives elements durable locators, by which a recorded action finds its element in another
//! browser.

use std::collections::BTreeMap;

use glovebox_api::page::{Action, Error};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::Pages;
use super::element::{RETRY_INTERVAL, number_of};
use super::line::{BULLET, Line, parents, subtree};
use crate::bounded::shorten;

/// How long an element that is not there yet is waited for.
const ELEMENT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);

/// How many lines around an element tell it from others with the same label.
const NEAR_LINES: usize = 3;

/// The most bytes of a page's text that are kept. The rest counts by its checksum.
const MAX_SEEN: usize = 64 << 10;

/// An element, as a person would point it out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Locator {
    /// The element's role and name.
    pub label: String,
    /// How many elements have that label, and how many of those come before this one.
    #[serde(rename = "twins")]
    duplicates: (usize, usize),
    /// The text near the element, if its label is not unique or it is in a row, which may be reused
    /// for other content.
    near: String,
    /// The index of the element's tab, oldest first.
    tab: usize,
}

impl Pages {
    /// Returns all of the page as it was last read, without the refs, which differ from browser to
    /// browser.
    pub async fn last_seen(&self) -> Option<String> {
        let seen = self.lock().await.ok()?.agent.seen.clone()?;
        let plain = |line: &Line| {
            Line { reference: 0, url: String::new(), ..line.clone() }.indented() + "\n"
        };
        let mut text: String = seen.lines.iter().map(plain).collect();
        if text.len() > MAX_SEEN {
            let rest = text.split_off(
                text[..text.floor_char_boundary(MAX_SEEN)].rfind('\n').map_or(0, |end| end + 1),
            );
            text += &format!(
                "- [{} more bytes, with the checksum {:08x}]\n",
                rest.len(),
                crc32fast::hash(rest.as_bytes())
            );
        }
        Some(text)
    }

    /// Returns the locator of each ref in `actions`, as the agent last saw the page. A CSS selector
    /// is durable as it is.
    pub async fn locators<'a>(
        &self,
        actions: impl Iterator<Item = &'a mut Action>,
    ) -> Result<BTreeMap<String, Locator>, Error> {
        let guard = self.lock().await?;
        let lines = guard.agent.seen.as_ref().map_or(&[][..], |seen| &seen.lines);
        let locate = |name: &mut String| {
            let number = number_of(name)?;
            let known = guard.agent.refs.get(number)?;
            let tab =
                self.state.borrow().tabs.iter().position(|tab| tab.id == known.document.tab)?;
            let duplicates = (known.duplicates_before + 1, known.duplicates_before);
            let remembered =
                || Locator { label: known.label.clone(), duplicates, near: String::new(), tab };
            Some((
                name.clone(),
                Locator { tab, ..describe(lines, number).unwrap_or_else(remembered) },
            ))
        };
        Ok(actions.flat_map(Action::refs_mut).filter_map(locate).collect())
    }

    /// Gives `actions` the refs that their elements have here.
    pub async fn relocate<'a>(
        &self,
        actions: impl Iterator<Item = &'a mut Action>,
        locators: &BTreeMap<String, Locator>,
    ) -> Result<(), Error> {
        let mut guard = self.lock().await?;
        let deadline = Instant::now() + ELEMENT_TIMEOUT * self.slowness;
        let refs: Vec<_> =
            actions.flat_map(Action::refs_mut).filter(|r| number_of(r).is_some()).collect();
        for name in refs {
            let unknown = || Error::StaleRef(format!("what {name} stood for was not recorded"));
            let locator = locators.get(name).ok_or_else(unknown)?;
            *name = loop {
                let id = self.state.borrow().tabs.get(locator.tab).map(|tab| tab.id.clone());
                let found = match id {
                    Some(id) => {
                        let tab = guard.attached_tab(id).await?;
                        find(&guard.capture(&tab, false).await?.lines, locator)
                    }
                    None => Err("is in a tab that has not opened"),
                };
                match found {
                    Ok(number) => break format!("e{number}"),
                    Err(problem) if Instant::now() >= deadline => {
                        return Err(Error::StaleRef(format!("{} {problem}", locator.label)));
                    }
                    Err(_) => sleep(RETRY_INTERVAL * 4).await,
                }
            };
        }
        Ok(())
    }
}

fn duplicates(lines: &[Line], label: &str) -> Vec<usize> {
    let is_duplicate =
        |line: &Line| line.reference != 0 && label.starts_with(&line.role) && line.label() == label;
    (0..lines.len()).filter(|&index| is_duplicate(&lines[index])).collect()
}

/// Returns the first words of the row or group that the line is in. If that also holds a duplicate,
/// the list is flat, and the words are those just before the line.
fn near(lines: &[Line], parents: &[Option<usize>], index: usize) -> String {
    let label = lines[index].label();
    let words = |line: &Line| Some(line.label()).filter(|own| *own != label && *own != line.role);
    let groups = std::iter::successors(parents[index], |&inner| parents[inner]);
    let group = groups
        .map(|outer| subtree(lines, outer))
        .take_while(|group| duplicates(group, &label).len() == 1)
        .map(|group| group.iter().filter_map(words).take(NEAR_LINES).collect::<Vec<_>>())
        .find(|words| !words.is_empty());
    let before = || lines[..index].iter().rev().take_while(|line| line.label() != label);
    let before = || before().filter_map(words).take(1).collect();
    shorten(&group.filter(|_| !follows_bullet(lines, index)).unwrap_or_else(before).join(" "), 200)
}

/// A short item of a list has no line of its own, and begins with a marked one.
fn follows_bullet(lines: &[Line], index: usize) -> bool {
    let siblings =
        lines[..index].iter().rev().take(1).filter(|line| line.depth == lines[index].depth);
    !lines[index].has(BULLET)
        && siblings.into_iter().any(|line| line.has(BULLET) && line.reference == 0)
}

fn describe(lines: &[Line], reference: u64) -> Option<Locator> {
    let index = lines.iter().position(|line| line.reference == reference)?;
    let label = lines[index].label();
    let duplicates = duplicates(lines, &label);
    let parents = parents(lines);
    let mut around = std::iter::successors(parents[index], |&inner| parents[inner]);
    let is_in_row = follows_bullet(lines, index)
        || around.any(|outer| ["row", "listitem"].contains(&&*lines[outer].role));
    let near = if duplicates.len() > 1 || is_in_row {
        near(lines, &parents, index)
    } else {
        String::new()
    };
    Some(Locator {
        label,
        duplicates: (duplicates.len(), duplicates.binary_search(&index).ok()?),
        near,
        tab: 0,
    })
}

/// Finds a locator's element. It never guesses: a click on the wrong row is worse than none.
fn find(lines: &[Line], locator: &Locator) -> Result<u64, &'static str> {
    let all = duplicates(lines, &locator.label);
    let parents = parents(lines);
    let is_alike =
        |index: &usize| locator.near.is_empty() || near(lines, &parents, *index) == locator.near;
    let alike: Vec<_> = all.iter().copied().filter(is_alike).collect();
    let (count, position) = locator.duplicates;
    let index = match alike[..] {
        [] => return Err("is not on the page"),
        [only] if count == 1 || !locator.near.is_empty() => only,
        _ if all.len() == count && all.get(position).is_some_and(is_alike) => all[position],
        _ => return Err("cannot be told from others like it"),
    };
    Ok(lines[index].reference)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row has a button whose ref is the length of its name.
    fn table(names: &[&str], depth: u16) -> Vec<Line> {
        let line = |role: &str, name: &str| Line {
            role: role.into(),
            name: name.into(),
            depth,
            ..Line::default()
        };
        let row = |name: &&str| {
            let button = Line { reference: name.len() as u64, ..line("button", "Delete") };
            [Line { depth: 0, ..line("row", "") }, line("text", name), button]
        };
        names.iter().flat_map(row).collect()
    }

    #[test]
    fn a_twin_is_found_by_its_row_wherever_that_has_moved_and_never_guessed() {
        for depth in [0, 1] {
            let locator = describe(&table(&["a", "bb", "ccc"], depth), 2).unwrap();
            assert_eq!(find(&table(&["bb", "dddd", "a", "ccc"], depth), &locator), Ok(2));
            assert!(find(&table(&["a", "dddd", "ccc"], depth), &locator).is_err());
        }
        let alone = describe(&table(&["a"], 1), 1).unwrap();
        assert!(find(&table(&["bb"], 1), &alone).is_err());
        assert_eq!(find(&table(&["bb", "a"], 1), &alone), Ok(1));
        let loose = describe(&table(&["a"], 0), 1).unwrap();
        assert!(find(&table(&["a", "bb"], 0), &loose).is_err());
    }
}
