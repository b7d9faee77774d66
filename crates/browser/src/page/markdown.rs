//! Writes a page's content as Markdown.

use super::line::{self, BULLET, JOINS, Line, SPACED};

/// Returns one piece of text for each line, with whatever separates it from the one before.
pub fn write(lines: &[Line]) -> Vec<String> {
    let parents = line::parents(lines);
    let role_at = |index: Option<usize>| index.map_or("", |index| lines[index].role.as_str());
    let piece = |(index, line): (usize, &Line)| {
        let parent = parents[index];
        let before = index.checked_sub(1);
        let is_first_child = parent == before && parent.is_some();
        let text = inline(line);
        match line.role.as_str() {
            _ if line.is_remark() => format!("\n\n<!-- {} -->\n", line.name),
            "row" => row(lines, index, is_first_child && role_at(parent) != "row"),
            _ if role_at(parent) == "row" => {
                let is_last = lines.get(index + 1).is_none_or(|next| next.depth < line.depth);
                let start = if line.has(JOINS) {
                    " "
                } else if is_first_child {
                    "| "
                } else {
                    " | "
                };
                let text = if line.role == "cell" { cells(&text) } else { in_cell(&text) };
                format!("{start}{text}{}", if is_last { " |" } else { "" })
            }
            "heading" => {
                let level =
                    line.states.iter().find_map(|state| state.strip_prefix("level=")?.parse().ok());
                format!("\n\n{} {text}", "#".repeat(level.unwrap_or(2).min(6)))
            }
            // A fence would show the mark as code, which a page can write too.
            "code" if line.is_unseen() => format!("\n\n{text}"),
            "code" if line.has(JOINS) => line.name.clone() + &fence_end(lines, index),
            "code" if !line.name.is_empty() => {
                format!("\n\n{FENCE}\n{}{}", line.name, fence_end(lines, index))
            }
            "blockquote" => format!("\n\n> {text}"),
            _ if line.has(BULLET) => format!(
                "\n{}{}{text}",
                if lines[..index].last().is_some_and(|last| last.has(BULLET)) { "" } else { "\n" },
                if is_numbered(&text) { "" } else { "- " }
            ),
            _ if line.has(JOINS) => format!("{}{text}", if line.has(SPACED) { " " } else { "" }),
            _ if is_first_child && matches!(role_at(parent), "heading" | "blockquote") => {
                format!(" {text}")
            }
            _ if text.is_empty() => text,
            _ => format!("\n\n{text}"),
        }
    };
    lines.iter().enumerate().map(piece).collect()
}

/// Returns whether a list item begins with its number, as in `3. Stir`.
fn is_numbered(text: &str) -> bool {
    let first_word = text.split(' ').next().unwrap_or_default();
    first_word.strip_suffix('.').is_some_and(|number| number.parse::<u32>().is_ok())
}

/// This fence is longer than the fences that code about Markdown holds.
const FENCE: &str = "`````";

fn fence_end(lines: &[Line], index: usize) -> String {
    let is_sequel = |line: &Line| line.role == "code" && line.has(JOINS);
    if lines.get(index + 1).is_some_and(|next| is_sequel(next) && !next.is_unseen()) {
        return String::new();
    }
    let first = lines[..=index].iter().rfind(|line| !is_sequel(line)).unwrap_or(&lines[index]);
    match first.unseen.as_str() {
        "" => format!("\n{FENCE}"),
        words => format!("\n{FENCE}\n{}", mark_unseen(&escape(words))),
    }
}

fn row(lines: &[Line], index: usize, is_first: bool) -> String {
    let line = &lines[index];
    if line.name.is_empty() {
        return if is_first { "\n\n" } else { "\n" }.into();
    }
    let text = format!("\n| {} |", cells(&with_marks(line, escape(&line.name))));
    let columns = line.name.split(" | ").count();
    if is_first { format!("\n{text}\n|{}", " --- |".repeat(columns)) } else { text }
}

/// Returns the text of several cells, with bars between them.
fn cells(text: &str) -> String {
    text.split(" | ").map(in_cell).collect::<Vec<_>>().join(" | ")
}

fn in_cell(text: &str) -> String {
    text.replace('\n', " ").replace('|', "\\|")
}

fn inline(line: &Line) -> String {
    with_marks(line, unmarked(line))
}

/// Adds the marks of a line's unseen text to its Markdown.
fn with_marks(line: &Line, text: String) -> String {
    let text = if line.is_unseen() && !text.is_empty() { mark_unseen(&text) } else { text };
    match line.unseen.as_str() {
        "" => text,
        words => format!("{text} {}", mark_unseen(&escape(words))),
    }
}

/// A page cannot write this tag, because [`escape`] escapes its bracket.
fn mark_unseen(text: &str) -> String {
    format!("<unseen>{}</unseen>", text.replace('\n', " "))
}

fn unmarked(line: &Line) -> String {
    let name = escape(&line.name);
    let url = || {
        line.url
            .replace(['\n', '\r'], "")
            .replace(' ', "%20")
            .replace('(', "%28")
            .replace(')', "%29")
    };
    match line.role.as_str() {
        "link" if !line.url.is_empty() && !name.is_empty() => format!("[{name}]({})", url()),
        "img" => format!("![{name}]"),
        "deletion" => format!("~~{name}~~"),
        "checkbox" | "radio" | "switch" => {
            format!(
                "[{}] {name}",
                if line.states.iter().any(|state| state == "checked") { "x" } else { " " }
            )
        }
        "options" => String::new(),
        _ if line.value.is_empty() => name,
        _ if name.is_empty() => escape(&line.value),
        _ => format!("{name}: {}", escape(&line.value)),
    }
}

/// Text must not turn into a link, an image or a comment of ours.
fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('[', "\\[").replace('<', "\\<")
}
