//! Describes what differs between two readings of one document.

use std::collections::{HashMap, HashSet};

use super::line::{self, IN_VIEW, Line};
use super::paging::{UNTRUSTED, tokens};

/// More lines than this that are gone are counted, not listed.
const MAX_REMOVED: usize = 8;

/// Returns the lines that were changed, added and removed, within `budget`. Empty if there are
/// none.
pub fn describe(before: &[Line], after: &[Line], budget: usize) -> String {
    let old = written(before);
    let new = written(after);
    let refs = |lines: &[Line]| {
        lines.iter().map(|line| line.reference).filter(|&r| r != 0).collect::<HashSet<_>>()
    };
    let old_refs = refs(before);
    let new_refs = refs(after);
    let (changed, added): (Vec<_>, Vec<_>) = extra_lines(&new, &old)
        .into_iter()
        .partition(|&at| old_refs.contains(&after[at].reference));
    let mut removed = extra_lines(&old, &new);
    removed.retain(|&at| !new_refs.contains(&before[at].reference));

    let mut text = String::new();
    let mut left = budget.saturating_sub(60);
    let old_parents = line::parents(before);
    let new_parents = line::parents(after);
    let sections = [
        ("changed", after, &new_parents, changed, usize::MAX),
        ("added", after, &new_parents, added, usize::MAX),
        ("removed", before, &old_parents, removed, MAX_REMOVED),
    ];
    for (title, lines, parents, indices, most) in
        sections.into_iter().filter(|section| !section.3.is_empty())
    {
        let mut order = indices.clone();
        order.sort_by_key(|&at| !lines[at].has(IN_VIEW));
        let fits = |&at: &usize| {
            left.checked_sub(tokens(&lines[at].to_string()) + 2).map(|rest| left = rest).is_some()
        };
        let mut shown: Vec<_> = order.into_iter().take(most).take_while(fits).collect();
        shown.sort_unstable();

        text += &format!("\n{title}:");
        let mut depths = HashMap::new();
        for &at in &shown {
            let depth =
                parents[at].and_then(|parent| depths.get(&parent)).map_or(0, |depth| depth + 1);
            depths.insert(at, depth);
            text += &format!("\n{}", Line { depth, ..lines[at].clone() }.indented());
        }
        if shown.len() < indices.len() {
            text += &format!("\n- [{} more lines]", indices.len() - shown.len());
        }
    }
    if text.is_empty() && old != new {
        text += "\n- [the same lines are in another order; take a snapshot to see it]";
    }
    if text.is_empty() { text } else { format!("{UNTRUSTED}{text}") }
}

/// Returns the lines as text, without the focus, since its moving is not worth reporting.
fn written(lines: &[Line]) -> Vec<String> {
    lines.iter().map(|line| line.to_string().replace(" [focused]", "")).collect()
}

/// Returns the indices of the lines that `these` has more often than `others`.
fn extra_lines(these: &[String], others: &[String]) -> Vec<usize> {
    // The lines that both begin and end with are set aside, so that of two equal lines the right
    // one is reported.
    let start = these.iter().zip(others).take_while(|(a, b)| a == b).count();
    let end = these[start..]
        .iter()
        .rev()
        .zip(others[start..].iter().rev())
        .take_while(|(a, b)| a == b)
        .count();
    let mut counts = HashMap::<&str, usize>::new();
    others[start..others.len() - end].iter().for_each(|line| *counts.entry(line).or_default() += 1);
    let is_surplus = |&at: &usize| match counts.get_mut(these[at].as_str()) {
        Some(count @ 1..) => {
            *count -= 1;
            false
        }
        _ => true,
    };
    (start..these.len() - end).filter(is_surplus).collect()
}
