//! Recognises a command that restarts the server by itself, such as `node --watch`.
//!
//! Such a watcher stays alive when the server behind it ends, so the proxy sees no exit.

use std::ffi::OsString;
use std::path::Path;

use crate::command_line::{MOST_COMMANDS, program_name, shell};
use crate::text_file;
use crate::words::Words;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct OwnWatcher {
    /// The word to drop from the command.
    pub(crate) word: &'static str,
    /// The programs that it follows; none if it is a program itself.
    programs: Words,
    /// What it prints when the server behind it has ended.
    endings: &'static [&'static str],
}

const NODE_ENDINGS: &[&str] = &["Failed running '", "Completed running '", "Restarting '"];
const TSX_ENDINGS: &[&str] = &["Restarting...", "Rerunning..."];
const NODEMON_ENDINGS: &[&str] = &[
    "[nodemon] app crashed",
    "[nodemon] clean exit",
    "[nodemon] restarting",
];

/// The flags that mean something only to a watcher: those with a value, and those without.
const WATCHER_OPTIONS: Words = Words(
    "--watch-path --watch-kill-signal --include --exclude --ignore --reload-dir --reload-include \
     --reload-exclude --reload-delay",
);
const WATCHER_SWITCHES: Words =
    Words("--watch-preserve-output --watch-exclude --clear-screen --no-clear-screen");
/// A file that follows one of these is not yet the script.
const LOADER_OPTIONS: Words = Words(
    "-r --require --import --loader --preload --env-file --tsconfig -c --config --import-map",
);

static WATCHERS: [OwnWatcher; 8] = [
    OwnWatcher {
        word: "nodemon",
        programs: Words(""),
        endings: NODEMON_ENDINGS,
    },
    OwnWatcher {
        word: "watch",
        programs: Words("tsx dotnet cargo"),
        endings: TSX_ENDINGS,
    },
    OwnWatcher {
        word: "--watch",
        programs: Words("node bun deno tsx"),
        endings: NODE_ENDINGS,
    },
    OwnWatcher {
        word: "--watch-path",
        programs: Words("node"),
        endings: NODE_ENDINGS,
    },
    OwnWatcher {
        word: "--watch-hmr",
        programs: Words("deno"),
        endings: &[],
    },
    OwnWatcher {
        word: "--hot",
        programs: Words("bun"),
        endings: &[],
    },
    OwnWatcher {
        word: "--reload",
        programs: Words("fastmcp uvicorn hypercorn flask"),
        endings: &[],
    },
    OwnWatcher {
        word: "--respawn",
        programs: Words("ts-node-dev tsnd"),
        endings: &[],
    },
];

impl OwnWatcher {
    /// The watcher in `command`, or in a script of the `package.json` in `project` that it runs.
    pub(crate) fn of(command: &[OsString], project: &Path) -> Option<&'static Self> {
        let words = command
            .iter()
            .map(|word| word.to_string_lossy().into_owned());
        let mut commands: Vec<Vec<String>> = vec![words.collect()];
        for _ in 0..MOST_COMMANDS {
            let words = commands.pop()?;
            if let Some(watcher) = WATCHERS.iter().find(|watcher| watcher.is_in(&words)) {
                return Some(watcher);
            }
            let inner = shell::split(&inner_line(&words, project).unwrap_or_default());
            // A watcher in the background, such as a compiler's, does not run the server.
            commands.extend(
                inner
                    .into_iter()
                    .filter(|it| !it.in_background)
                    .map(|it| it.words),
            );
        }
        None
    }

    /// The indexes of the words that turn on a watcher in `words` itself, if the command can run
    /// without them.
    pub(crate) fn flags_in(words: &[String]) -> Vec<usize> {
        let mut indexes = Vec::from_iter(WATCHERS.iter().flat_map(|it| it.removable_in(words)));
        indexes.sort_unstable();
        indexes.dedup();
        indexes
    }

    pub(crate) fn says_server_ended(&self, output: &[u8]) -> bool {
        self.endings
            .iter()
            .any(|ending| memchr::memmem::find(output, ending.as_bytes()).is_some())
    }

    fn is_in(&self, words: &[String]) -> bool {
        if self.programs.iter().next().is_none() {
            return words.iter().any(|word| program_name(word) == self.word);
        }
        let own = self.own_words(words);
        own.iter()
            .any(|&index| flag_name(&words[index]) == self.word)
    }

    fn removable_in(&self, words: &[String]) -> Vec<usize> {
        let own = self.own_words(words);
        let name = |index: usize| flag_name(&words[index]);
        let Some(&watch) = own.iter().find(|&&index| name(index) == self.word) else {
            return Vec::new();
        };
        let is_whole_without = match program_name(&words[own[0] - 1]).as_str() {
            "cargo" | "ts-node-dev" | "tsnd" => false,
            "dotnet" => words.get(watch + 1).is_some_and(|next| next == "run"),
            _ => true,
        };
        let is_for_watcher = |&index: &usize| {
            name(index) == self.word
                || WATCHER_SWITCHES.has(name(index))
                || WATCHER_OPTIONS.has(name(index))
                || WATCHER_OPTIONS.has(&words[index - 1])
        };
        // A script may have no extension, and then it is the first operand after the flag.
        let is_before_script = |index: &usize| {
            *index <= watch
                || self.word == "--reload"
                || words[*index].starts_with('-')
                || is_for_watcher(index)
        };
        let own = own.into_iter().take_while(is_before_script);
        let removable = own.filter(is_for_watcher);
        removable.filter(|_| is_whole_without).collect()
    }

    /// The indexes of the words that this watcher's program reads, and does not pass to the server.
    fn own_words(&self, words: &[String]) -> Vec<usize> {
        let is_program = |word: &String| self.programs.has(&program_name(word));
        let start = words.iter().position(is_program).unwrap_or(words.len()) + 1;
        // After a script's name come the server's own arguments. A runner's flags can go anywhere.
        let is_own = |&index: &usize| {
            self.word == "--reload"
                || words[index].starts_with('-')
                || Path::new(&words[index]).extension().is_none()
                || WATCHER_OPTIONS.has(&words[index - 1])
                || LOADER_OPTIONS.has(&words[index - 1])
        };
        (start..words.len()).take_while(is_own).collect()
    }
}

fn flag_name(word: &str) -> &str {
    word.split('=').next().unwrap_or(word)
}

/// The command line that a shell or a package manager is told to run.
fn inner_line(words: &[String], project: &Path) -> Option<String> {
    let (program, arguments) = words.split_first()?;
    if Words("npm pnpm yarn bun").has(&program_name(program)) {
        let scripts = &text_file::json(&project.join("package.json"))["scripts"];
        return arguments
            .iter()
            .find_map(|word| Some(scripts[word].as_str()?.to_owned()));
    }
    let flag = arguments
        .iter()
        .position(|word| Words(shell::LINE_FLAGS).has(word))?;
    arguments.get(flag + 1).cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_flag_is_dropped_with_its_options_if_the_rest_still_runs() {
        for (line, rest) in [
            ("node --watch s.js --watch docs", "node s.js --watch docs"),
            (
                "node --import ./a.mjs --watch s.js",
                "node --import ./a.mjs s.js",
            ),
            (
                "node --watch-path lib/a.js --watch-preserve-output s.js",
                "node s.js",
            ),
            (
                "npx tsx watch --clear-screen=false --exclude a.txt s.ts",
                "npx tsx s.ts",
            ),
            ("bun run --hot s.ts", "bun run s.ts"),
            ("node --watch server --watch", "node server --watch"),
            (
                "deno run -c deno.json --watch-hmr s.ts",
                "deno run -c deno.json s.ts",
            ),
            ("deno run -A --watch=src s.ts", "deno run -A s.ts"),
            (
                "uv run fastmcp run s.py --reload --reload-dir src",
                "uv run fastmcp run s.py",
            ),
            ("dotnet watch run", "dotnet run"),
            ("dotnet watch --project app", "dotnet watch --project app"),
            ("cargo watch -x run", "cargo watch -x run"),
            (
                "npx nodemon --watch src s.js",
                "npx nodemon --watch src s.js",
            ),
            (
                "python s.py --reload --ignore x",
                "python s.py --reload --ignore x",
            ),
        ] {
            let mut words = shlex::split(line).unwrap();
            for index in OwnWatcher::flags_in(&words).into_iter().rev() {
                words.remove(index);
            }
            assert_eq!(words.join(" "), rest);
        }
    }

    #[test]
    fn only_a_watcher_that_runs_the_server_is_found() {
        let project = tempfile::tempdir().unwrap();
        let scripts = r#"{"scripts": {"dev": "npm run x", "x": "tsx watch s.ts", "both": "tsc --watch & node s.js"}}"#;
        std::fs::write(project.path().join("package.json"), scripts).unwrap();
        for (line, word) in [
            ("node --watch s.js", Some("--watch")),
            ("node --watch-path=src s.js", Some("--watch-path")),
            ("bun run --hot s.ts", Some("--hot")),
            ("npx nodemon s.js", Some("nodemon")),
            ("uv run fastmcp run s.py --reload", Some("--reload")),
            ("sh -c 'cd x && node --watch s.js'", Some("--watch")),
            ("npm run --silent dev", Some("watch")),
            ("npm run both", None),
            ("node s.js --watch docs", None),
            ("python s.py --reload", None),
        ] {
            let command: Vec<OsString> = shlex::split(line)
                .unwrap()
                .into_iter()
                .map(Into::into)
                .collect();
            assert_eq!(
                OwnWatcher::of(&command, project.path()).map(|it| it.word),
                word,
                "{line}"
            );
        }
    }
}
