//! Works out which frameworks a command runs, through launchers, shells and package scripts.
//!
//! Only a word in a program's place counts, so `vitest` and `docker run app flask run` are none.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::presets::{PRESETS, Preset, Serves};
use crate::command_line::launchers::{self, Kind};
use crate::command_line::{Args, MOST_COMMANDS, program_name, shell, workspace};
use crate::devserver::config::{Package, Process};
use crate::devserver::pattern::built_in;
use crate::text_file;
use crate::words::Words;

/// Programs that run several others side by side, by their bare name and arguments.
const RUNNERS: &str = r"^(turbo( |$)|(honcho|foreman|overmind|nf) (.* )?(start|s)\b|hivemind( |$)|nx run-many|lerna run)";

/// What a command turned out to run.
#[derive(Debug, Default)]
pub(super) struct Recognised {
    pub(super) presets: Vec<&'static Preset>,
    /// How many programs run side by side, as far as the command tells.
    pub(super) side_by_side: usize,
    /// It runs several programs, and does not tell how many.
    has_runner: bool,
    /// The ports that its arguments and variables name.
    pub(super) ports: Vec<u16>,
    commands_read: usize,
}

pub(super) fn recognise(process: &Process) -> Recognised {
    let mut found = Recognised::default();
    if process.in_shell {
        found.script(&process.command, &[], &process.cwd);
    } else {
        let words = [&process.command].into_iter().chain(&process.args);
        found.command(&Vec::from_iter(words.map(OsString::from)), &process.cwd);
    }
    found
}

impl Recognised {
    /// Whether several programs run side by side, so that a port need not be a framework's.
    pub(super) fn is_shared(&self) -> bool {
        self.has_runner || self.side_by_side > 1
    }

    /// Takes the number at the end of a word such as `--port=80` or `0.0.0.0:80` for a port.
    pub(super) fn note_port(&mut self, word: &str) {
        let number = word.rsplit(['=', ':']).next().unwrap_or(word);
        self.ports
            .extend(number.parse::<u16>().ok().filter(|port| *port >= 80));
    }

    fn command(&mut self, words: &[OsString], cwd: &Path) {
        let assignments = Vec::from_iter(words.iter().map_while(|word| shell::assignment(word)));
        let Some((program, rest)) = words[assignments.len()..].split_first() else {
            return;
        };
        self.commands_read += 1;
        if self.commands_read > MOST_COMMANDS {
            return;
        }
        let args: Vec<_> = rest.iter().filter_map(|word| word.to_str()).collect();
        let flagged = args
            .windows(2)
            .filter(|pair| pair[0] == "--port")
            .map(|pair| pair[1]);
        let joined = args
            .iter()
            .copied()
            .filter(|word| word.starts_with("--port="));
        let assigned = assignments.iter().filter(|(name, _)| *name == "PORT");
        for word in flagged
            .chain(joined)
            .chain(assigned.map(|(_, value)| *value))
        {
            self.note_port(word);
        }
        let name = bare_name(program);
        let line = format!("{name} {}", args.join(" "));
        // A watcher is a preset, and a launcher too.
        self.program(line.trim_end(), &cwd.join(program), &args);
        // `vite` and `webpack` are compilers, and servers too.
        if let Some(launcher) = launchers::find(program).filter(|it| it.kind != Kind::Compiler) {
            return self.launcher(launcher.kind, launcher.args(rest), cwd);
        }
        match &*name {
            "concurrently" | "conc" => self.concurrently(&args, cwd),
            "run-p" | "npm-run-all" => {
                self.has_runner = true;
                let is_parallel =
                    name == "run-p" || args.iter().any(|word| matches!(*word, "-p" | "--parallel"));
                let count: usize = args
                    .iter()
                    .map(|name| self.matching_scripts(name, cwd))
                    .sum();
                if is_parallel {
                    self.add_side_by_side(count);
                }
            }
            _ => self.has_runner |= built_in(RUNNERS).is_match(&line),
        }
    }

    /// Says that what counted as one program is `count` of them.
    fn add_side_by_side(&mut self, count: usize) {
        self.side_by_side = self.side_by_side.max(1) + count.saturating_sub(1);
    }

    fn launcher(&mut self, kind: Kind, mut args: Args<'_>, cwd: &Path) {
        match kind {
            Kind::Shell if args.has(shell::LINE_FLAGS) => self.script(args.peek(), &[], cwd),
            Kind::Cmd => {
                while args.take_if(shell::CMD_SWITCHES) {}
                self.script(&args.rest.join(" ".as_ref()).to_string_lossy(), &[], cwd);
            }
            Kind::PackageManager | Kind::Bun => self.package_manager(args, cwd),
            Kind::Python if args.has("-c") => {}
            Kind::Node => match args.value("--run") {
                Some(name) => {
                    self.matching_scripts(&name.to_string_lossy(), cwd);
                }
                None => self.command(args.rest, cwd),
            },
            Kind::Python | Kind::PackageRunner | Kind::Env | Kind::Wrapper => {
                self.command(args.rest, cwd);
            }
            Kind::Uv | Kind::PythonTool | Kind::PythonProject | Kind::Dotenv => {
                args.take_if("tool");
                args.take_if("run");
                let folder = args.value("--directory").unwrap_or_default();
                self.command(args.rest, &cwd.join(folder));
            }
            Kind::WrapperWithOperand => {
                args.take();
                self.command(args.rest, cwd);
            }
            _ => {}
        }
    }

    /// Looks up one program, by its bare name and arguments in `line` or by its `file`.
    fn program(&mut self, line: &str, file: &Path, args: &[&str]) {
        static COMMANDS: LazyLock<Vec<Regex>> =
            LazyLock::new(|| Vec::from_iter(PRESETS.iter().map(|preset| built_in(preset.command))));
        let index = COMMANDS.iter().position(|command| command.is_match(line));
        if let Some(preset) = index
            .map(|index| &PRESETS[index])
            .or_else(|| started_by_script(file))
        {
            self.presets.push(preset);
            if preset.serves != Serves::Unknown {
                args.iter().for_each(|word| self.note_port(word));
            }
        }
    }

    /// A shell command line, with `extra` arguments for its last command.
    fn script(&mut self, line: &str, extra: &[OsString], cwd: &Path) {
        let mut cwd = cwd.to_owned();
        let mut commands = shell::split(line).into_iter().peekable();
        while let Some(command) = commands.next() {
            if command.in_background && commands.peek().is_some() {
                self.add_side_by_side(2);
            }
            let mut words: Vec<_> = command.words.into_iter().map(OsString::from).collect();
            if commands.peek().is_none() {
                words.extend(extra.iter().filter(|word| *word != "--").cloned());
            }
            match &words[..] {
                [cd, folder] if cd == "cd" => cwd.push(folder),
                _ => self.command(&words, &cwd),
            }
        }
    }

    fn package_manager(&mut self, mut args: Args<'_>, cwd: &Path) {
        let member = args.take_if("workspace").then(|| args.take()).flatten();
        let runs_program = args.take_if("exec dlx x");
        args.take_if("run run-script");
        let (name, words) = (args.peek(), args.rest);
        if runs_program {
            return self.command(words, cwd);
        }
        // npm reads its own flags after the script's name too.
        args.take();
        let mut cwd = cwd.join(args.value("--prefix -C --dir --cwd").unwrap_or_default());
        if let Some(member) = member.or(args.value(workspace::FLAGS)) {
            match workspace::member(&cwd, &member.to_string_lossy()) {
                Some(folder) => cwd = folder,
                // A filter can match several packages.
                None => {
                    self.has_runner |= args.has("--filter -F");
                    return;
                }
            }
        } else if args.has("--workspaces -r --recursive --parallel") || name == "workspaces" {
            self.has_runner = true;
            return;
        }
        if let Some(package) = Package::nearest(&cwd)
            && let Some(script) = package.scripts.get(name)
        {
            self.script(script, words.get(1..).unwrap_or_default(), &package.folder);
        } else {
            // As in `yarn vite`.
            self.command(words, &cwd);
        }
    }

    fn concurrently(&mut self, args: &[&str], cwd: &Path) {
        const VALUED_FLAGS: Words = Words(
            "-n --names -c --prefix-colors -p --prefix -s --success -m --max-processes -t \
             --timestamp-format -l --prefix-length --restart-tries --restart-after --hide \
             --kill-signal --default-input-target --name-separator --teardown",
        );
        self.has_runner = true;
        let mut count = 0;
        let mut args = args.iter().copied();
        while let Some(word) = args.next() {
            if VALUED_FLAGS.has(word) {
                args.next();
            } else if let Some(("npm" | "pnpm" | "yarn" | "bun", name)) = word.split_once(':') {
                count += self.matching_scripts(name, cwd);
            } else if !word.starts_with('-') {
                self.script(word, &[], cwd);
                count += 1;
            }
        }
        self.add_side_by_side(count);
    }

    /// Reads the package's scripts with this name, which may end in `*`, and counts them.
    fn matching_scripts(&mut self, wanted: &str, cwd: &Path) -> usize {
        let Some(package) = Package::nearest(cwd) else {
            return 0;
        };
        let prefix = wanted.ends_with('*').then(|| wanted.trim_end_matches('*'));
        let mut count = 0;
        for (name, script) in &package.scripts {
            if name == wanted || prefix.is_some_and(|prefix| name.starts_with(prefix)) {
                self.script(script, &[], &package.folder);
                count += 1;
            }
        }
        count
    }
}

/// The framework that `file` starts by itself, if it is a Python script.
fn started_by_script(file: &Path) -> Option<&'static Preset> {
    file.extension().filter(|extension| *extension == "py")?;
    let source = text_file::lossy(file);
    let starts = |pattern| built_in(pattern).is_match(&source);
    PRESETS
        .iter()
        .find(|preset| preset.script.is_some_and(starts))
}

/// `vite` for `node_modules/vite/bin/vite.js` or `vite@latest`.
fn bare_name(program: &OsStr) -> String {
    let name = program_name(program);
    let name = name.split('@').next().unwrap_or(&name);
    match name.rsplit_once('.') {
        Some((stem, "js" | "mjs" | "cjs" | "py")) => stem.to_owned(),
        _ => name.to_owned(),
    }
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
        write(
            "web/package.json",
            r#"{"name": "site", "scripts": {"dev": "astro dev"}}"#,
        );
        write("app.py", "app = Flask(__name__)\nif main:\n    app.run()\n");
        write("worker.py", "app = Flask(__name__)\n# app.run()\n");
        write(
            "package.json",
            r#"{"workspaces": ["web"], "scripts": {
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
            ("python -W ignore -X dev -m http.server", "http.server"),
            ("conda run -n api timeout 60 flask run", "flask"),
            ("node -r dotenv/config node_modules/.bin/next dev", "next"),
            ("node --run dev", "next"),
            ("npm run dev -w web", "astro"),
            ("pnpm --filter site dev", "astro"),
            ("yarn workspace site dev", "astro"),
            ("npm exec -- vite", "vite"),
            ("cmd /c npm run dev", "next"),
            ("sh -c 'cd web&&npm run dev'", "astro"),
            ("npx nodemon app.js", "nodemon"),
            ("node --env-file .env --watch app.js", "node --watch"),
            ("tsx watch app.ts", "tsx watch"),
            ("tsc -p . -w", "tsc"),
            ("uv run fastapi dev", "uvicorn"),
            ("/usr/bin/redis-server", "redis"),
            ("node app.js --watch", ""),
            ("python worker.py", ""),
            ("npm", ""),
            ("npm install vite", ""),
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
            let found = recognise(&Process {
                command: words[0].clone(),
                args: words[1..].to_vec(),
                cwd: project.path().to_owned(),
                ..Process::default()
            });
            let names: Vec<_> = found.presets.iter().map(|preset| preset.name).collect();
            assert_eq!(names.join(" "), expected, "{line}");
        }
    }
}
