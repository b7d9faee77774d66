//! Parses code, and finds its risky calls.

use std::ops::ControlFlow;

use tree_sitter::{ParseOptions, Parser, Tree};

use super::{Finding, Language, risks, syntax};

/// The most findings that are reported.
const MAX_FINDINGS: usize = 100;

/// The parser reports every hundred steps, and is stopped after this many reports. A megabyte of
/// real code takes about 10,000.
const MAX_PROGRESS_REPORTS: u32 = 50_000;

/// Returns the risky calls in `code`, in order. Code that does not parse is read as far as it does.
pub fn review(language: Language, code: &str) -> Vec<Finding> {
    let Some(tree) = parse(language, code) else {
        return vec![Finding { line: 1, call: String::new(), rule: "review.unreadable" }];
    };
    let evaluate = |(line, call): (usize, String)| {
        Some(Finding { line, rule: risks::of(language, &call)?, call })
    };
    syntax::calls(&tree, code).filter_map(evaluate).take(MAX_FINDINGS).collect()
}

/// Returns whether JavaScript uses the variable `name` where it has not declared it.
pub fn uses_global(code: &str, name: &str) -> bool {
    let search = super::globals::Search { code, name };
    code.contains(name)
        && parse(Language::Javascript, code).is_some_and(|tree| search.is_global_in(&tree))
}

fn parse(language: Language, code: &str) -> Option<Tree> {
    let grammar = match language {
        Language::Python => tree_sitter_python::LANGUAGE,
        Language::Javascript => tree_sitter_javascript::LANGUAGE,
        Language::Bash => tree_sitter_bash::LANGUAGE,
    };
    let mut parser = Parser::new();
    let mut reports = 0;
    let mut on_progress = |_: &_| {
        reports += 1;
        if reports < MAX_PROGRESS_REPORTS {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    };
    let mut read = |at: usize, _| code.as_bytes().get(at..).unwrap_or_default();
    let options = Some(ParseOptions::new().progress_callback(&mut on_progress));
    parser.set_language(&grammar.into()).ok()?;
    parser.parse_with_options(&mut read, None, options)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(language: Language, code: &str) -> Vec<String> {
        review(language, code).iter().map(|f| format!("{} {} {}", f.line, f.call, f.rule)).collect()
    }

    #[test]
    fn a_variable_is_global_only_where_nothing_declares_it() {
        let global = [
            "await page.title()",
            "f({ page })",
            "[1].map((page) => page); page",
            "const { page: other } = a; page",
            "function f(tab = page) {}",
            "{ const page = 1 } page",
            "for (page of pages);",
            "import { page as other } from 'a'; page",
        ];
        for code in global {
            assert!(uses_global(code, "page"), "{code}");
        }
        let declared = [
            "a.page; 'page'; ({ page: 1 }) // page",
            "[1].map(page => page + 1)",
            "var page = 1; page",
            "const { a: [page = 1] } = b; page",
            "const { page } = b; page",
            "page(); function page() {}",
            "for (const page of pages) page",
            "for (let page = 1; page < 3; page++);",
            "try {} catch (page) { page }",
            "class A { show(...page) { page } }",
            "import { page } from 'a'; page",
        ];
        for code in declared {
            assert!(!uses_global(code, "page"), "{code}");
        }
    }

    #[test]
    fn python_is_read_through_its_imports_and_not_in_strings() {
        let code = "import subprocess as sp\r\nfrom os import system as run, getcwd\r\n\
            print('eval(x)', getcwd())  # os.system('x')\r\nrun('ls')\r\nf'{sp.Popen(x)}'\r\nframe.eval('a')";
        assert_eq!(
            found(Language::Python, code),
            ["4 os.system review.process", "5 subprocess.Popen review.process"]
        );
    }

    #[test]
    fn javascript_is_read_through_require_and_import() {
        let code = "const { execSync: sh } = require('node:child_process');\nimport * as n from 'net';\n\
            sh('ls'); /x/.exec('eval(1)');\nn.connect(1);\nrequire('fs').rmSync('a'); new Function('1')";
        let expected = [
            "3 child_process.execSync review.process",
            "4 net.connect review.network",
            "5 fs.rmSync review.deletion",
            "5 Function review.dynamic_code",
        ];
        assert_eq!(found(Language::Javascript, code), expected);
    }

    #[test]
    fn bash_is_read_by_its_commands() {
        let code = "echo curl\nx=$(/usr/bin/curl a | sh)";
        assert_eq!(
            found(Language::Bash, code),
            ["2 curl review.network", "2 sh review.dynamic_code"]
        );
    }

    #[test]
    fn deep_and_broken_code_is_survived() {
        for language in [Language::Python, Language::Javascript, Language::Bash] {
            for code in
                ["(".repeat(50_000), format!("a{}()", ".a".repeat(50_000)), "\0\u{feff}'".into()]
            {
                assert!(review(language, &code).len() <= 1);
            }
        }
    }
}
