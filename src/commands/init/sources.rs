//! Finds the command that runs a TypeScript server from its sources, in place of its build's output.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::build::package_runner;
use super::proxied::drop_watch_flags;
use crate::files::paths::{self, find_upward, real};
use crate::files::text_file;
use crate::launch::{self, Kind, Launch, OwnWatcher, Step};
use crate::project::Built;

const CONFIGS: [&str; 2] = ["tsconfig.json", "tsconfig.build.json"];
/// The extension of an output, and that of a source which gives it.
const EXTENSIONS: [(&str, &str); 6] = [
    ("js", "ts"),
    ("js", "tsx"),
    ("mjs", "mts"),
    ("mjs", "ts"),
    ("cjs", "cts"),
    ("cjs", "ts"),
];

pub(super) struct FromSources {
    pub(super) command: Vec<String>,
    /// The words for the runtime and for its script, each with those that now stand for it.
    pub(super) replaced: Vec<(String, Vec<String>)>,
    /// The project lacks tsx, so npx has to fetch it.
    pub(super) fetches_tsx: bool,
}

/// `launch` is `command` with its variables expanded. `starts_anywhere` says that its folder is only
/// one of those in which the client may start it. An error gives the reason why there is no such command.
pub(super) fn find(
    command: &[String],
    launch: &Launch,
    built: &Built,
    starts_anywhere: bool,
) -> Result<FromSources, &'static str> {
    let found = launch.leaves().find_map(|script| {
        let runtime = launch.above(script).next()?;
        let is_plain = runtime.name() == "node" || runtime.kind == Some(Kind::Bun);
        is_plain.then_some((runtime, runtime.position?, script, script.position?))
    });
    let (runtime, runtime_index, script, script_index) =
        found.ok_or("its command does not run the output by `node FILE`")?;
    let (package, output) = (&built.package, script.path(&script.program));
    let dev = dev_script(package);
    let mapped = source_of(&output, built);
    let (source, config) = match (mapped, &dev) {
        (Some(mapped), _) => mapped,
        (None, Some((_, source))) if is_entry_point(package, &output) => {
            (source.clone(), package.join(CONFIGS[0]))
        }
        _ => return Err("neither tsconfig.json nor a dev script shows the source of that output"),
    };
    let (old_runtime, old_script) = (&command[runtime_index], &command[script_index]);
    let spell = |path| {
        respell(old_script, &output, path)
            .ok_or("its command does not spell out the path of the output")
    };

    // Runners look for packages and for tsconfig.json from the folder in which they start.
    let is_home = !starts_anywhere && script.cwd == *package && config == package.join(CONFIGS[0]);
    let has_flags = script_index > runtime_index + 1;
    let own_way = dev.filter(|(_, file)| is_home && *file == source);
    let own_way = own_way.map(|(words, _)| words).filter(|it| *it != ["tsx"]);
    let has_tsx = find_upward(&script.cwd, "node_modules/tsx").is_some() && !starts_anywhere;
    let words = |words: &[&str]| Vec::from_iter(words.iter().map(|&word| word.to_owned()));
    let mut fetches_tsx = false;
    let runner = match own_way.as_deref() {
        _ if runtime.kind == Some(Kind::Bun) => words(&[old_runtime]),
        Some([node, flags @ ..]) if node == "node" => [&words(&[old_runtime]), flags].concat(),
        Some(own @ [first, ..]) if first == "bun" && !has_flags => own.to_vec(),
        Some(own @ [first, ..]) if first == "tsx" || !has_flags => {
            [&words(&[package_runner(package)]), own].concat()
        }
        _ if text_file::json(&config)["compilerOptions"]["emitDecoratorMetadata"] == true => {
            return Err("it needs emitDecoratorMetadata, which tsx lacks");
        }
        // This is one process, where `npx tsx` is three.
        _ if is_home && has_tsx => words(&[old_runtime, "--import", "tsx"]),
        _ => {
            fetches_tsx = !has_tsx;
            let mut runner = words(&["npx", "-y", "tsx"]);
            if !is_home && config.is_file() {
                runner.extend(["--tsconfig".to_owned(), spell(&config)?]);
            }
            runner
        }
    };
    let (source, mut command) = (spell(&source)?, command.to_vec());
    command[script_index].clone_from(&source);
    command.splice(runtime_index..=runtime_index, runner.clone());
    Ok(FromSources {
        command,
        replaced: vec![
            (old_runtime.clone(), runner),
            (old_script.clone(), vec![source]),
        ],
        fetches_tsx,
    })
}

/// The source that is compiled to `output`, and the `tsconfig.json` that holds for it.
fn source_of(output: &Path, built: &Built) -> Option<(PathBuf, PathBuf)> {
    let folders = [built.output.parent()?, &built.package];
    let mut configs = folders
        .iter()
        .flat_map(|it| CONFIGS.map(|name| it.join(name)));
    configs.find_map(|file| {
        let (folder, config) = (file.parent()?, text_file::json(&file));
        let options = &config["compilerOptions"];
        let option = |name| Some(real(&folder.join(options[name].as_str()?)));
        let rest = output.strip_prefix(option("outDir").unwrap_or(built.output.clone()));
        let rest = rest.ok().filter(|_| config.is_object())?;
        // Without `rootDir`, the root is the folder that all inputs share.
        let included = config["include"].as_array().into_iter().flatten();
        let included = included.filter_map(|it| it.as_str()?.split('*').next());
        let usual = included
            .chain(["src", "."])
            .map(|it| real(&folder.join(it)));
        let mut roots = option("rootDir").into_iter().chain(usual);
        let source = roots.find_map(|root| {
            let fitting = EXTENSIONS
                .iter()
                .filter(|it| it.0 == paths::extension(rest));
            let mut sources = fitting.map(|it| root.join(rest).with_extension(it.1));
            sources.find(|source| source.is_file())
        })?;
        Some((source, folder.join(CONFIGS[0])))
    })
}

/// The runner in the package's `dev` script, without its watcher, and the TypeScript file that it runs.
/// The script's variables and arguments are left out: they may choose a transport or a port.
fn dev_script(package: &Path) -> Option<(Vec<String>, PathBuf)> {
    let manifest = text_file::json(&package.join("package.json"));
    let launch = launch::read_line(manifest["scripts"]["dev"].as_str()?, package);
    let is_source = |step: &&Step| {
        let extension = paths::extension(step.program.as_ref());
        step.kind == Some(Kind::Script) && EXTENSIONS.iter().any(|it| it.1 == extension)
    };
    let script = launch.leaves().find(is_source)?;
    let runner = launch.above(script).next()?;
    let flags = runner.args[..runner.own_args].iter();
    let flags = flags.map(|word| word.to_string_lossy().into_owned());
    let mut words = Vec::from_iter([runner.name()].into_iter().chain(flags));
    drop_watch_flags(&mut words);
    let sets_loader = |name: &String| name == "NODE_OPTIONS" || name.starts_with("TS_NODE");
    let stands_alone = matches!(runner.kind, Some(Kind::Node | Kind::Bun))
        && !matches!(runner.name().as_str(), "ts-node-dev" | "tsnd")
        && runner.cwd == package
        && !runner.env.keys().any(sets_loader)
        && OwnWatcher::of(&launch::read(&words, package)).is_none();
    if !stands_alone {
        words = vec!["tsx".to_owned()];
    }
    Some((words, script.path(&script.program)))
}

/// Whether `output` is the package's `main` or its only program, which is what `dev` stands for.
fn is_entry_point(package: &Path, output: &Path) -> bool {
    let manifest = text_file::json(&package.join("package.json"));
    let programs = manifest["bin"].as_object().filter(|it| it.len() == 1);
    let named = programs.into_iter().flat_map(|it| it.values());
    let named = named.chain([&manifest["bin"], &manifest["main"]]);
    let mut named = named.filter_map(Value::as_str);
    named.any(|file| real(&package.join(file)) == output)
}

/// `to`, written as `word` writes `from`: relative, absolute or from a variable.
fn respell(word: &str, from: &Path, to: &Path) -> Option<String> {
    let shared = from.ancestors().find(|folder| to.starts_with(folder))?;
    let slashed = |path: &Path| Some(path.to_str()?.replace('\\', "/"));
    let old_end = slashed(from.strip_prefix(shared).ok()?)?;
    let start = word.replace('\\', "/").strip_suffix(&old_end)?.len();
    Some(word[..start].to_owned() + &slashed(to.strip_prefix(shared).ok()?)?)
}
