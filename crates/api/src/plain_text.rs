//! Formats the API's answers as plain text, for a model or a terminal. Whatever a page wrote is
//! quoted.

use serde_json::Value;

use crate::page::{escape_invisible, quote};

/// The most characters of a script's result that are shown.
const MAX_RESULT: usize = 40_000;

/// Formats a snapshot.
pub fn snapshot(answer: &Value) -> String {
    format!("{}\n{}", heading(answer), answer["text"].as_str().unwrap_or_default())
}

/// Formats the outcome of an action.
pub fn outcome(answer: &Value) -> String {
    let mut lines = vec![heading(answer)];
    if let Some(result) = answer.get("result").map(Value::to_string) {
        let result = escape_invisible(&result);
        let shown = &result[..result.floor_char_boundary(MAX_RESULT)];
        let cut = if shown.len() < result.len() { " [cut; return less]" } else { "" };
        lines.push(format!("Result (untrusted): {}{cut}", shown.replace("[ref=", "[ref\\u003d")));
    }
    for tab in list(&answer["tabs"]) {
        let mark = if tab["current"] == true { " (current)" } else { "" };
        lines.push(format!(
            "Tab {}{mark}: {} {}",
            tab["index"],
            quoted(&tab["title"]),
            quoted(&tab["url"])
        ));
    }
    lines.extend(list(&answer["downloads"]).iter().map(
        |download| match download["state"].as_str() {
            Some("saved") => {
                format!("Downloaded {} ({} bytes)", quoted(&download["path"]), download["size"])
            }
            Some("running") => format!("Still downloading {}", quoted(&download["name"])),
            _ => format!(
                "The download {} failed: {}",
                quoted(&download["name"]),
                quoted(&download["detail"])
            ),
        },
    ));
    lines.extend(list(&answer["denied"]).iter().map(denial));
    lines.extend(list(&answer["approvals"]).iter().map(approval));
    lines.extend(list(&answer["notes"]).iter().filter_map(Value::as_str).map(String::from));
    if answer["file_chooser"] == true {
        lines.push("A file chooser is open; upload to it.".into());
    }
    lines.push(match (answer.get("dialog"), answer["changes"].as_str().unwrap_or_default()) {
        (Some(dialog), _) => format!(
            "A dialog is open and must be answered: {} {}",
            quoted(&dialog["type"]),
            quoted(&dialog["message"])
        ),
        (None, "") if answer.get("notes").is_some() => "The snapshot is as it was.".into(),
        (None, "") => "The page has not changed.".into(),
        (None, changes) => changes.into(),
    });
    lines.join("\n")
}

fn denial(denial: &Value) -> String {
    let line = format!("Denied by {}: {}", quoted(&denial["rule"]), quoted(&denial["host"]));
    let more = ["request", "advice"].into_iter().filter_map(|name| denial.get(name));
    more.fold(line, |line, text| format!("{line} {}", quoted(text)))
}

fn approval(approval: &Value) -> String {
    let state = match approval["state"].as_str() {
        Some("waiting") => "Waiting for a person's approval, and not sent yet",
        Some("approved") => "Approved by a person, and sent",
        Some("refused") => "Refused by a person, and not sent",
        Some("expired") => "Not approved in time, and not sent",
        _ => "Withdrawn, and not sent",
    };
    format!("{state}: {} {}", quoted(&approval["method"]), quoted(&approval["url"]))
}

fn heading(answer: &Value) -> String {
    let url = answer["url"].as_str().unwrap_or_default();
    let ellipsis = if url.len() > 500 { "…" } else { "" };
    format!(
        "Page {} at {}{ellipsis}",
        quoted(&answer["title"]),
        quote(&url[..url.floor_char_boundary(500)])
    )
}

fn quoted(value: &Value) -> String {
    quote(value.as_str().unwrap_or_default())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
