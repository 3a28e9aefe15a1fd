//! Reads the commands of compilers and build tools, and of the runtimes for what they make.

use std::ffi::OsStr;
use std::path::Path;

use super::{Entry, Reader};
use crate::command_line::Args;
use crate::watch::kinds;
use crate::watch::project::{self, real};

pub(super) fn cargo(reader: &mut Reader, mut args: Args<'_>) {
    if args.peek().starts_with('+') {
        args.take();
    }
    args.take();
    while !args.has("--manifest-path") && args.take().is_some() {}
    reader.change_folder(args.value("-C"));
    let manifest = args.value("--manifest-path").map(|file| reader.path(file));
    let folder = manifest
        .as_deref()
        .and_then(Path::parent)
        .unwrap_or(&reader.cwd);
    reader.launch.project = project::nearest(folder);
    reader.launch.builds = true;
    reader.launch.writes_lock_file = true;
    let target = args
        .value("--target-dir")
        .map(OsStr::to_owned)
        .or_else(|| reader.variable("CARGO_TARGET_DIR"));
    reader
        .launch
        .outputs
        .extend(target.map(|folder| reader.path(folder)));
}

pub(super) fn go(reader: &mut Reader, mut args: Args<'_>) {
    if !args.take_if("run") {
        return compiler(reader, args);
    }
    reader.change_folder(args.value("-C"));
    let package = args.peek();
    if package.contains('@') {
        return;
    }
    let path = real(&reader.path(package));
    if kinds::extension(&path) == "go" {
        reader.script(path);
    } else if path.is_dir() {
        reader.launch.project = project::nearest(&path).or(Some(path));
    } else {
        reader.in_project();
    }
}

pub(super) fn java(reader: &mut Reader, args: Args<'_>) {
    let class_path = args.value("-cp -classpath --class-path");
    let first = class_path.and_then(|list| std::env::split_paths(list).next());
    if let Some(jar) = args.value("-jar") {
        reader.launch.entry = Some(Entry::Binary(reader.path(jar)));
    } else if args.peek().ends_with(".java") {
        reader.script_operand(args);
    } else if let Some(first) = first.map(|first| reader.path(first)) {
        if kinds::extension(&first) == "jar" {
            reader.launch.entry = Some(Entry::Binary(first));
        } else {
            reader.script(first.join(args.peek().replace('.', "/") + ".class"));
        }
    }
}

pub(super) fn dotnet(reader: &mut Reader, mut args: Args<'_>) {
    args.take_if("exec");
    if args.peek().ends_with(".dll") {
        reader.launch.entry = Some(Entry::Binary(reader.path(args.peek())));
        return;
    }
    if !args.take_if("run watch") {
        return compiler(reader, args);
    }
    let named = real(&reader.path(args.value("--project").unwrap_or(".".as_ref())));
    reader.launch.project = project::nearest(&named);
    reader.launch.builds = true;
    if args.peek().ends_with(".cs") {
        reader.script_operand(args);
    }
}

/// `make run` and its kind, which build the project and then run something in it.
pub(super) fn build_tool(reader: &mut Reader, mut args: Args<'_>) {
    while args.take().is_some() {}
    let folder = args.value("-C --directory --project-dir --package-path");
    let folder = real(&reader.path(folder.unwrap_or(".".as_ref())));
    reader.launch.project = project::nearest(&folder).or(Some(folder));
    reader.launch.builds = true;
}

pub(super) fn compiler(reader: &mut Reader, mut args: Args<'_>) {
    while args.take().is_some() {}
    reader.launch.builds = true;
    let flags =
        "-o -d --outDir --outFile --outfile --outdir --out-dir --output --output-path --file --dir";
    for output in args.values(flags).filter(|output| !output.is_empty()) {
        reader.launch.outputs.push(reader.path(output));
    }
}

/// Only the copies are output: the folder that they go into may hold sources too.
pub(super) fn copy(reader: &mut Reader, args: Args<'_>) {
    let Some((target, sources)) = args.rest.split_last() else {
        return;
    };
    let target = reader.path(target);
    if target.is_dir() {
        let names = sources
            .iter()
            .filter_map(|source| Path::new(source).file_name());
        reader
            .launch
            .outputs
            .extend(names.map(|name| target.join(name)));
    } else {
        reader.launch.outputs.push(target);
    }
}
