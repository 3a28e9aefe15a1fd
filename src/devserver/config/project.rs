//! What a project with no config offers to run, and an example config in its language.

use std::path::Path;

use super::package::{self, Package};
use super::{Config, Process, launch_json, procfile, refuse_foreign};
use crate::paths::search_path;
use crate::text_file;

/// The processes in one file, in its order.
pub(super) type Entries = Vec<(String, Result<Process, String>)>;
type Reader = fn(&Path) -> Result<Entries, String>;

/// Each file that can name processes. Where two use a name, the later gets its prefix before it.
const SOURCES: [(&str, &str, Reader); 4] = [
    (package::FILE_NAME, "script", read_scripts),
    (".claude/launch.json", "launch", launch_json::read),
    ("Procfile.dev", "procfile", procfile::read),
    ("Procfile", "procfile", procfile::read),
];

/// The processes of the nearest folder that names any.
pub(super) fn discover(cwd: &Path) -> Option<Config> {
    for folder in search_path(cwd) {
        let mut processes = Entries::new();
        for (file, prefix, read) in SOURCES {
            let path = folder.join(file);
            // Where both are there, the plain one is for production.
            let is_replaced = file == "Procfile" && folder.join("Procfile.dev").is_file();
            if is_replaced || !path.is_file() {
                continue;
            }
            // A file that cannot be read costs only its own processes.
            let entries = refuse_foreign(&path).and_then(|()| read(&path));
            for (mut name, process) in
                entries.unwrap_or_else(|error| vec![(file.to_owned(), Err(error))])
            {
                if processes.iter().any(|(known, _)| *known == name) {
                    name = format!("{prefix}:{name}");
                }
                processes.push((name, process));
            }
        }
        if !processes.is_empty() {
            return Some(Config { processes });
        }
    }
    None
}

fn read_scripts(path: &Path) -> Result<Entries, String> {
    Ok(Package::read(path)?.dev_processes())
}

/// A config for the project in `folder`, as one line of JSON.
pub(super) fn example(folder: &Path) -> String {
    let (command, args) = example_command(folder)
        .split_first()
        .map_or(("", &[][..]), |(first, rest)| (*first, rest));
    format!(r#"{{"processes": {{"web": {{"command": "{command}", "args": {args:?}}}}}}}"#)
}

fn example_command(folder: &Path) -> &'static [&'static str] {
    let has = |file: &str| folder.join(file).exists();
    let python = ["pyproject.toml", "requirements.txt", "Pipfile"];
    let packages = python
        .map(|file| text_file::lossy(&folder.join(file)))
        .concat()
        .to_lowercase();
    let by_file: [(&str, &[&str]); 9] = [
        ("manage.py", &["python", "manage.py", "runserver"]),
        ("Cargo.toml", &["cargo", "run"]),
        ("go.mod", &["go", "run", "."]),
        ("bin/rails", &["bin/rails", "server"]),
        ("artisan", &["php", "artisan", "serve"]),
        ("mix.exs", &["mix", "phx.server"]),
        ("pom.xml", &["mvn", "spring-boot:run"]),
        ("gradlew", &["./gradlew", "run"]),
        ("deno.json", &["deno", "task", "dev"]),
    ];
    let by_package: [(&str, &[&str]); 3] = [
        ("fastapi", &["uvicorn", "main:app", "--reload"]),
        ("flask", &["flask", "run", "--debug"]),
        ("streamlit", &["streamlit", "run", "app.py"]),
    ];
    let found = by_file.into_iter().find(|(file, _)| has(file));
    match found.or_else(|| {
        by_package
            .into_iter()
            .find(|(name, _)| packages.contains(name))
    }) {
        Some((_, command)) => command,
        None if python.into_iter().chain(["main.py"]).any(has) => &["python", "main.py"],
        None if has("Gemfile") => &["bundle", "exec", "rackup"],
        None if has(package::FILE_NAME) => &["npm", "start"],
        None => &["npm", "run", "dev"],
    }
}
