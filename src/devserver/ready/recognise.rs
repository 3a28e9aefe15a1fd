//! Works out which frameworks a command runs, through launchers, shells and package scripts.
//!
//! Only a word in a program's place counts, so `vitest` and `docker run app flask run` are none.

use std::path::Path;

use super::built_in;
use super::presets::{PRESETS, Preset};
use crate::devserver::config::{Package, read_text};

/// Programs that run a command given further along their own command line.
const LAUNCHERS: [&str; 16] = [
    "npx",
    "pnpx",
    "bunx",
    "env",
    "cross-env",
    "dotenv",
    "dotenvx",
    "exec",
    "nice",
    "uv",
    "uvx",
    "poetry",
    "pipenv",
    "pipx",
    "pdm",
    "hatch",
];
/// Launchers' options whose value is the next word.
const VALUED: [&str; 13] = [
    "-p",
    "--package",
    "--with",
    "--from",
    "--python",
    "--project",
    "--directory",
    "--env-file",
    "--group",
    "--extra",
    "-e",
    "-f",
    "-n",
];
/// Scripts can call each other in a circle.
const MAX_STEPS: usize = 200;

/// What a command turned out to run.
#[derive(Debug, Default)]
pub(in crate::devserver) struct Recognised {
    pub(in crate::devserver) presets: Vec<&'static Preset>,
    /// Several programs run side by side, so a port need not be the framework's.
    pub(super) shared: bool,
    /// The numbers in the frameworks' arguments that could be their ports.
    pub(super) ports: Vec<u16>,
    steps: usize,
}

pub(in crate::devserver) fn recognise(command: &str, args: &[String], cwd: &Path) -> Recognised {
    let mut found = Recognised::default();
    found.command(&[&[command.to_owned()], args].concat(), cwd);
    found
}

impl Recognised {
    fn command(&mut self, words: &[String], cwd: &Path) {
        let assignments = words.iter().take_while(|word| word.contains('=')).count();
        let Some((program, args)) = words[assignments..].split_first() else {
            return;
        };
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return;
        }
        let name = bare_name(program);
        match name {
            "sh" | "bash" | "zsh" | "dash" | "cmd" => {
                let is_flag = |word: &String| matches!(&**word, "-c" | "-lc" | "-ec" | "/c" | "/C");
                if let Some(flag) = args.iter().position(is_flag) {
                    self.script(&args[flag + 1..].join(" "), &[], cwd);
                }
            }
            "npm" | "pnpm" | "yarn" | "bun" => self.package_manager(name, args, cwd),
            "concurrently" | "conc" | "run-p" | "npm-run-all" => self.parallel(name, args, cwd),
            "node" => self.command(after_options(args), cwd),
            _ if name == "py" || name.starts_with("python") => {
                if !args.iter().any(|word| word == "-c") {
                    self.command(after_options(args), cwd);
                }
            }
            _ if LAUNCHERS.contains(&name) => {
                let mut rest = after_options(args);
                if rest.first().is_some_and(|word| word == "run") {
                    rest = after_options(&rest[1..]);
                }
                self.command(rest, cwd);
            }
            _ => self.program(program, args, cwd),
        }
    }

    fn program(&mut self, program: &str, args: &[String], cwd: &Path) {
        let line = format!("{} {}", bare_name(program), args.join(" "));
        let by_command = |preset: &&Preset| built_in(preset.command).is_match(line.trim_end());
        let by_script = || {
            let source = read_text(&cwd.join(program.ends_with(".py").then_some(program)?)).ok()?;
            let starts = |pattern| built_in(pattern).is_match(&source);
            PRESETS
                .iter()
                .find(|preset| preset.script.is_some_and(starts))
        };
        if let Some(preset) = PRESETS.iter().find(by_command).or_else(by_script) {
            self.presets.push(preset);
            let port = |word: &String| word.rsplit(['=', ':']).next()?.parse::<u16>().ok();
            self.ports.extend(args.iter().filter_map(port));
        }
    }

    /// A shell command line, with `extra` arguments for its last command.
    fn script(&mut self, line: &str, extra: &[String], cwd: &Path) {
        let mut words = shlex::split(line).unwrap_or_default();
        words.extend(extra.iter().filter(|word| *word != "--").cloned());
        self.shared |= words.iter().any(|word| word == "&");
        let mut cwd = cwd.to_owned();
        let ends_command =
            |word: &String| matches!(&**word, "&&" | "||" | "&" | "|") || word.ends_with(';');
        for command in words.split_inclusive(ends_command) {
            let command: Vec<_> = command
                .iter()
                .map(|word| word.trim_end_matches([';', '&', '|']).to_owned())
                .filter(|word| !word.is_empty() && !word.contains('>'))
                .collect();
            match &command[..] {
                [cd, folder] if cd == "cd" => cwd.push(folder),
                _ => self.command(&command, &cwd),
            }
        }
    }

    fn package_manager(&mut self, manager: &str, args: &[String], cwd: &Path) {
        let mut cwd = cwd.to_owned();
        let mut words = Vec::new();
        let mut args = args.iter();
        while let Some(word) = args.next() {
            let (option, value) = word
                .split_once('=')
                .map_or((&**word, None), |(option, value)| (option, Some(value)));
            match option {
                "--" => words.extend(args.by_ref().cloned()),
                "--prefix" | "--dir" | "--cwd" | "-C" => {
                    cwd.extend(value.or_else(|| args.next().map(String::as_str)));
                }
                // The script is some other package's.
                "--filter" | "-F" | "--workspace" | "-w" | "--workspaces" | "-r" => return,
                "run" | "run-script" if words.is_empty() => {}
                _ if words.is_empty() && option.starts_with('-') => {}
                _ => words.push(word.clone()),
            }
        }
        let Some((name, extra)) = words.split_first() else {
            return;
        };
        let package = Package::nearest(&cwd);
        if let Some(package) = &package
            && let Some(script) = package.scripts.get(name)
        {
            self.script(script, extra, &package.folder);
        } else if matches!(&**name, "exec" | "dlx" | "x") {
            self.command(after_options(extra), &cwd);
        } else if manager != "npm" {
            self.command(&words, &cwd);
        }
    }

    fn parallel(&mut self, runner: &str, args: &[String], cwd: &Path) {
        self.shared = true;
        let package = Package::nearest(cwd);
        for (at, word) in args.iter().enumerate() {
            let is_label = at > 0 && matches!(&*args[at - 1], "-n" | "--names" | "-c");
            let wanted = match word.split_once(':') {
                _ if is_label || word.starts_with('-') => continue,
                Some(("npm" | "pnpm" | "yarn" | "bun", script)) => script,
                _ if runner.starts_with("conc") => {
                    self.script(word, &[], cwd);
                    continue;
                }
                _ => word,
            };
            let Some(package) = &package else { continue };
            for (name, script) in &package.scripts {
                let by_glob =
                    wanted.ends_with('*') && name.starts_with(wanted.trim_end_matches('*'));
                if name == wanted || by_glob {
                    self.script(script, &[], &package.folder);
                }
            }
        }
    }
}

/// `vite` for `./node_modules/.bin/vite.cmd` or `vite@latest`.
fn bare_name(program: &str) -> &str {
    let file = program.rsplit(['/', '\\']).next().unwrap_or(program);
    let name = file.split('@').next().unwrap_or(file);
    match name.rsplit_once('.') {
        Some((stem, "exe" | "cmd" | "bat" | "js" | "mjs" | "cjs" | "py")) => stem,
        _ => name,
    }
}

fn after_options(mut words: &[String]) -> &[String] {
    while let Some(option) = words.first().filter(|word| word.starts_with('-')) {
        let length = if VALUED.contains(&&**option) { 2 } else { 1 };
        words = words.get(length..).unwrap_or_default();
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frameworks_are_found_only_where_they_run() {
        let project = tempfile::tempdir().unwrap();
        let write =
            |path: &str, text: &str| std::fs::write(project.path().join(path), text).unwrap();
        std::fs::create_dir(project.path().join("web")).unwrap();
        write("web/package.json", r#"{"scripts": {"dev": "astro dev"}}"#);
        write("app.py", "app = Flask(__name__)\nif main:\n    app.run()\n");
        write("worker.py", "app = Flask(__name__)\n# app.run()\n");
        write(
            "package.json",
            r#"{"scripts": {
                "dev": "NODE_ENV=dev next dev --turbo", "start": "npm run dev", "test": "vitest",
                "build": "tsc && vite build", "bare": "webpack", "loop": "npm run loop",
                "all": "npm-run-all --parallel part:*", "part:a": "vite", "part:b": "convex dev",
                "both": "concurrently -n vite,api \"npm:dev\" \"node api.js\""
            }}"#,
        );
        let cases = [
            ("npm run dev", "next"),
            ("npm start", "next"),
            ("pnpm dev", "next"),
            ("yarn --silent run dev", "next"),
            ("bun run vite", "vite"),
            ("npm --prefix web run dev", "astro"),
            ("npm run bare -- serve", "webpack"),
            ("npm run all", "vite convex"),
            ("npm run both", "next"),
            ("npx -y vite@latest --port 80", "vite"),
            ("node node_modules/vite/bin/vite.js", "vite"),
            ("sh -c 'cd web; npm run dev 2>&1'", "astro"),
            ("cross-env A=1 webpack --watch", "webpack"),
            ("uv run --with flask flask --app x run", "flask"),
            (".venv/bin/python3.12 -u -m uvicorn main:app", "uvicorn"),
            ("poetry run python manage.py runserver", "django"),
            ("python -m http.server", "http.server"),
            ("python app.py", "flask"),
            ("python worker.py", ""),
            ("npm test", ""),
            ("npm run build", ""),
            ("npm run bare", ""),
            ("npm run loop", ""),
            ("npm run dev -w other", ""),
            ("npx next build", ""),
            ("uv run --with uvicorn other.py", ""),
            ("docker run app flask run", ""),
            ("node invite.js vite", ""),
        ];
        for (line, expected) in cases {
            let words = shlex::split(line).unwrap();
            let found = recognise(&words[0], &words[1..], project.path());
            let names: Vec<_> = found.presets.iter().map(|preset| preset.name).collect();
            assert_eq!(names.join(" "), expected, "{line}");
        }
    }
}
