//! Picks from a failed process's output what a reader needs: the error, and the project's frames.

use crate::text::{Words, shorten};

/// With the note round it, a failure then stays under 800 characters.
const BUDGET: usize = 500;
const LONGEST_LINE: usize = 300;
/// An error further from the end than this is an old one, which the process survived.
const RECENT_LINES: usize = 30;
/// What the path of a frame holds if it is the runtime's own, or the preload's.
const RUNTIME_PATHS: Words = Words(
    "node: <frozen <anonymous>) (native (ext: /lib/python /Lib/ /rustc/ java.base/ state/mcp-reload/",
);
const PACKAGE_PATHS: Words = Words("node_modules/ -packages/ /.cargo/ /gems/");
/// The starts of the lines that runtimes and launchers add to every failure.
const BOILERPLATE: [&str; 4] = [
    "Traceback (most",
    "Node.js v",
    "Bun v",
    "npm error A complete",
];
/// What comes before the text of a line, in a plain traceback or in a boxed one.
const MARGIN: [char; 5] = [' ', '\t', '|', '│', '❱'];

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Project,
    Package,
    Runtime,
}

/// A compiler's first error causes the rest, and a server's last is the one that ended it.
pub(crate) fn gist(output: &str, is_build: bool) -> String {
    let lines = without_foreign_frames(output);
    let Some(last) = lines.len().checked_sub(1) else {
        return String::new();
    };
    let mentions_error = |at: &usize| {
        let line = lines[*at].to_lowercase();
        line.contains("error") || line.contains("panic")
    };
    let recent = last.saturating_sub(RECENT_LINES)..=last;
    let error = match is_build {
        true => (0..=last).find(mentions_error),
        false => (recent.clone().rfind(|at| names_exception(&lines[*at])))
            .or_else(|| recent.clone().find(mentions_error)),
    };

    let (mut start, mut end) = (error.unwrap_or(last), error.unwrap_or(last));
    let mut size = lines[start].len();
    // The last line is always shown.
    if end < last {
        size += lines[last].len();
    }
    let mut fits = |at: usize| {
        let more = if at == last { 0 } else { lines[at].len() + 1 };
        let fits = size + more <= BUDGET;
        size += if fits { more } else { 0 };
        fits
    };
    loop {
        let grows_down = end < last && fits(end + 1);
        // What a compiler prints before its first error is warnings and progress.
        let grows_up = start > 0 && !(is_build && grows_down) && fits(start - 1);
        if !(grows_down || grows_up) {
            break;
        }
        (start, end) = (start - usize::from(grows_up), end + usize::from(grows_down));
    }
    let mut shown: Vec<&str> = lines[start..=end].iter().map(String::as_str).collect();
    if end < last {
        shown.extend(["… (`mcp-reload logs` has the rest)", &lines[last]]);
    }
    if start > 0 {
        shown.insert(0, "…");
    }
    shown.join("\n")
}

/// Where no frame is the project's, the innermost one of a package stays.
fn without_foreign_frames(output: &str) -> Vec<String> {
    let frames = |of| output.lines().filter(move |line| origin(line) == Some(of));
    let innermost = match frames(Origin::Package).next() {
        _ if frames(Origin::Project).next().is_some() => None,
        // Python prints its innermost frame last.
        Some(first) if !first.trim_start().starts_with("at ") => {
            frames(Origin::Package).next_back()
        }
        first => first,
    };
    let indent = |line: &str| line.len() - line.trim_start_matches(MARGIN).len();
    // The indentation of the frame that is being left out, with the source lines under it.
    let mut skipped = None;
    let mut kept = Vec::new();
    for line in output.lines() {
        skipped = match origin(line) {
            Some(Origin::Runtime) => Some(indent(line)),
            Some(Origin::Package) if innermost != Some(line) => Some(indent(line)),
            Some(_) => None,
            None => skipped.filter(|frame| indent(line) > *frame),
        };
        // Such as a row of `^` under a line of source, or the edge of a box.
        let is_drawing = !line.contains(char::is_alphanumeric);
        let is_boilerplate = BOILERPLATE.iter().any(|it| line.starts_with(it));
        // A boxed traceback shows the lines round each frame's own, which has the arrow.
        let is_context = line.starts_with("│  ")
            && line
                .trim_start_matches(MARGIN)
                .starts_with(char::is_numeric);
        if skipped.is_none() && !is_drawing && !is_context && !is_boilerplate {
            let line = line.trim_end_matches([' ', '│', '─', '╮']);
            kept.push(shorten(line, LONGEST_LINE));
        }
    }
    kept
}

/// Whose code a line points at, if it is a frame of a traceback.
fn origin(line: &str) -> Option<Origin> {
    let text = line.trim_start_matches(MARGIN).replace('\\', "/");
    let is_frame = text.starts_with("File \"")
        || (text.starts_with("at ") && line.starts_with([' ', '\t']))
        || text.starts_with("node:internal/")
        || (line.starts_with('│') && text.contains(".py:"));
    let is_in = |paths: Words| paths.iter().any(|path| text.contains(path));
    is_frame.then(|| match () {
        () if is_in(PACKAGE_PATHS) => Origin::Package,
        () if is_in(RUNTIME_PATHS) => Origin::Runtime,
        () => Origin::Project,
    })
}

/// Whether a line begins as `ValueError: …` or `Error [ERR_X]: …` does.
fn names_exception(line: &str) -> bool {
    let name = line.trim_start_matches(MARGIN).split([':', ' ']).next();
    name.is_some_and(|name| name.ends_with("Error") || name.ends_with("Exception"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn python_keeps_the_projects_frames_and_the_error() {
        let output = r#"Traceback (most recent call last):
  File "<frozen runpy>", line 198, in _run_module_as_main
  File "/app/server.py", line 9, in <module>
    @mcp.tool
     ^^^^^^^^
  File "/app/.venv/lib/python3.12/site-packages/mcp/server.py", line 400, in tool
    raise TypeError(
  File "C:\Python312\Lib\inspect.py", line 3, in signature
    return x
TypeError: use @tool()"#;
        assert_eq!(
            gist(output, false),
            "  File \"/app/server.py\", line 9, in <module>\n    @mcp.tool\nTypeError: use @tool()"
        );
    }

    #[test]
    fn node_keeps_the_projects_frames_and_the_error() {
        let output = "node:internal/modules/cjs/loader:1215
  throw err;
  ^

Error: Cannot find module 'nope'
    at Module._load (node:internal/modules/cjs/loader:1043:27)
    at load (/app/node_modules/dep/index.js:1:1)
    at Object.<anonymous> (/app/server.js:1:1)
    at Array.map (<anonymous>) {
  code: 'MODULE_NOT_FOUND'
}

Node.js v20.20.2";
        assert_eq!(
            gist(output, false),
            "Error: Cannot find module 'nope'\n    at Object.<anonymous> (/app/server.js:1:1)\n  code: 'MODULE_NOT_FOUND'"
        );
    }

    #[test]
    fn a_boxed_traceback_keeps_the_projects_frames_and_their_lines() {
        let output = "\
│ /app/.venv/lib/python3.12/site-packages/typer/main.py:7 in run │
│ ❱ 7 │   return callback()                                      │
│                                                                │
│ /app/server.py:2 in main                                       │
│   1 def main():                                                │
│ ❱ 2 │   import nope                                            │
╰────────────────────────────────────────────────────────────────╯
ModuleNotFoundError: nope";
        assert_eq!(
            gist(output, false),
            "│ /app/server.py:2 in main\n│ ❱ 2 │   import nope\nModuleNotFoundError: nope"
        );
    }

    #[test]
    fn long_output_keeps_a_builds_first_error_and_a_servers_last() {
        let noise = "an ordinary line of progress\n".repeat(40);
        let output = format!(
            "{noise}KeyError: first\n{noise}OSError: last\n{}done",
            &noise[..580]
        );
        for (is_build, error) in [(true, "KeyError: first"), (false, "OSError: last")] {
            let gist = gist(&output, is_build);
            assert!(gist.contains(error) && gist.ends_with("done"), "{gist}");
            assert!(gist.len() < BUDGET + 50, "{gist}");
        }
    }
}
