//! A project's files: what it offers to run with no config, and an example config in its language.

use std::path::Path;

use serde_json::Value;

use super::spec::{Entries, ProcessSpec};
use super::{launch_json, procfile};
use crate::files::paths::search_path;
use crate::files::text_file;
use crate::launch::workspace::package_manager;

type ReadEntries = fn(&Path, &str) -> Result<Entries, String>;

/// Each file that can name processes. Where two use a name, the later gets its prefix before it.
const SOURCES: [(&str, &str, ReadEntries); 4] = [
    ("package.json", "script", parse_scripts),
    (".claude/launch.json", "launch", launch_json::parse),
    ("Procfile.dev", "procfile", procfile::parse),
    ("Procfile", "procfile", procfile::parse),
];

/// The processes of the nearest folder that names any.
pub(super) fn discover(cwd: &Path) -> Option<Entries> {
    for folder in search_path(cwd) {
        let mut processes = Entries::new();
        for (file, prefix, parse) in SOURCES {
            let path = folder.join(file);
            // Where both are there, the plain one is for production.
            let is_replaced = file == "Procfile" && folder.join("Procfile.dev").is_file();
            if is_replaced || !path.is_file() {
                continue;
            }
            // A file that cannot be read costs only its own processes.
            let entries = read_if_trusted(&path).and_then(|text| parse(&path, &text));
            for (mut name, process) in entries.unwrap_or_else(|it| vec![(file.into(), Err(it))]) {
                if processes.iter().any(|(known, _)| *known == name) {
                    name = format!("{prefix}:{name}");
                }
                processes.push((name, process));
            }
        }
        if !processes.is_empty() {
            return Some(processes);
        }
    }
    None
}

pub(super) fn read(path: &Path) -> Result<String, String> {
    text_file::read(path).map_err(|error| cannot_read(path, error))
}

/// Reads a file that a search found. It names commands to run, and may be in a folder such as `/tmp`.
pub(super) fn read_if_trusted(path: &Path) -> Result<String, String> {
    #[cfg(unix)]
    for link_or_file in [path.symlink_metadata(), path.metadata()].iter().flatten() {
        let owner = std::os::unix::fs::MetadataExt::uid(link_or_file);
        if owner != 0 && owner != rustix::process::geteuid().as_raw() {
            return Err(format!(
                "{} belongs to another user (uid {owner}), so its commands are not run. \
                 Take ownership of it, or name a config file with --config.",
                path.display(),
            ));
        }
    }
    read(path)
}

fn cannot_read(path: &Path, error: impl std::fmt::Display) -> String {
    format!("Cannot read {}: {error}", path.display())
}

/// The `dev*` and `start:dev` scripts, run by the package manager that the project uses.
fn parse_scripts(path: &Path, text: &str) -> Result<Entries, String> {
    let json: Value = serde_json::from_str(text).map_err(|error| cannot_read(path, error))?;
    let folder = path.parent().unwrap_or(path);
    let process = |name: &String| ProcessSpec {
        command: package_manager(folder).to_owned(),
        args: vec!["run".to_owned(), name.clone()],
        cwd: folder.to_owned(),
        ..ProcessSpec::default()
    };
    let scripts = json["scripts"].as_object().into_iter().flatten();
    let offered = scripts.filter(|(name, line)| {
        line.is_string() && (name.starts_with("dev") || *name == "start:dev")
    });
    Ok(offered
        .map(|(name, _)| (name.clone(), Ok(process(name))))
        .collect())
}

/// A file, a word in it, and the command that the two suggest. The first row that fits is used.
const EXAMPLES: [(&str, &str, &str); 16] = [
    ("manage.py", "", "python manage.py runserver"),
    ("Cargo.toml", "", "cargo run"),
    ("go.mod", "", "go run ."),
    ("bin/rails", "", "bin/rails server"),
    ("artisan", "", "php artisan serve"),
    ("mix.exs", "", "mix phx.server"),
    ("pom.xml", "", "mvn spring-boot:run"),
    ("gradlew", "", "./gradlew run"),
    ("deno.json", "", "deno task dev"),
    (PYTHON_FILES, "fastapi", "uvicorn main:app --reload"),
    (PYTHON_FILES, "flask", "flask run --debug"),
    (PYTHON_FILES, "streamlit", "streamlit run app.py"),
    (PYTHON_FILES, "", "python main.py"),
    ("main.py", "", "python main.py"),
    ("Gemfile", "", "bundle exec rackup"),
    ("package.json", "", "npm start"),
];
const PYTHON_FILES: &str = "pyproject.toml requirements.txt Pipfile";

/// A config for the project in `folder`, as one line of JSON.
pub(super) fn example(folder: &Path) -> String {
    let fits = |(files, word, _): &&(&str, &str, &str)| {
        let mut paths = files.split(' ').map(|file| folder.join(file));
        paths.any(|path| path.exists() && text_file::lossy(&path).to_lowercase().contains(word))
    };
    let line = EXAMPLES.iter().find(fits).map_or("npm run dev", |it| it.2);
    let words = Vec::from_iter(line.split(' '));
    let (command, args) = (words[0], &words[1..]);
    format!(r#"{{"processes": {{"web": {{"command": "{command}", "args": {args:?}}}}}}}"#)
}
