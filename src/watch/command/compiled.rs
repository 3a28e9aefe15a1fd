//! Reads the commands of compilers and build tools, and of the runtimes for what they make.

use std::ffi::OsStr;
use std::path::Path;

use super::{Entry, Reader};
use crate::command_line::Args;
use crate::watch::kinds;
use crate::watch::project::{self, real};

impl Reader {
    pub(super) fn cargo(&mut self, mut args: Args<'_>) {
        if args.peek().starts_with('+') {
            args.take();
        }
        args.take();
        while !args.has("--manifest-path") && args.take().is_some() {}
        self.change_folder(args.value("-C"));
        let manifest = args.value("--manifest-path").map(|file| self.path(file));
        let folder = manifest
            .as_deref()
            .and_then(Path::parent)
            .unwrap_or(&self.cwd);
        self.launch.project = project::nearest(folder);
        self.launch.builds = true;
        self.launch.writes_lock_file = true;
        let target = args
            .value("--target-dir")
            .map(OsStr::to_owned)
            .or_else(|| self.variable("CARGO_TARGET_DIR"));
        self.launch
            .outputs
            .extend(target.map(|folder| self.path(folder)));
    }

    pub(super) fn go(&mut self, mut args: Args<'_>) {
        if !args.take_if("run") {
            return self.compiler(args);
        }
        self.change_folder(args.value("-C"));
        let package = args.peek();
        if package.contains('@') {
            return;
        }
        let path = real(&self.path(package));
        if kinds::extension(&path) == "go" {
            self.script(path);
        } else if path.is_dir() {
            self.launch.project = project::nearest(&path).or(Some(path));
        } else {
            self.in_project();
        }
    }

    pub(super) fn java(&mut self, args: Args<'_>) {
        let class_path = args.value("-cp -classpath --class-path");
        let first = class_path.and_then(|list| std::env::split_paths(list).next());
        if let Some(jar) = args.value("-jar") {
            self.launch.entry = Some(Entry::Binary(self.path(jar)));
        } else if args.peek().ends_with(".java") {
            self.script_operand(args);
        } else if let Some(first) = first.map(|first| self.path(first)) {
            if kinds::extension(&first) == "jar" {
                self.launch.entry = Some(Entry::Binary(first));
            } else {
                self.script(first.join(args.peek().replace('.', "/") + ".class"));
            }
        }
    }

    pub(super) fn dotnet(&mut self, mut args: Args<'_>) {
        args.take_if("exec");
        if args.peek().ends_with(".dll") {
            self.launch.entry = Some(Entry::Binary(self.path(args.peek())));
            return;
        }
        if !args.take_if("run watch") {
            return self.compiler(args);
        }
        let named = real(&self.path(args.value("--project").unwrap_or(".".as_ref())));
        self.launch.project = project::nearest(&named);
        self.launch.builds = true;
        if args.peek().ends_with(".cs") {
            self.script_operand(args);
        }
    }

    /// `make run` and its kind, which build the project and then run something in it.
    pub(super) fn build_tool(&mut self, mut args: Args<'_>) {
        while args.take().is_some() {}
        let folder = args.value("-C --directory --project-dir --package-path");
        let folder = real(&self.path(folder.unwrap_or(".".as_ref())));
        self.launch.project = project::nearest(&folder).or(Some(folder));
        self.launch.builds = true;
    }

    pub(super) fn compiler(&mut self, mut args: Args<'_>) {
        while args.take().is_some() {}
        self.launch.builds = true;
        let flags = "-o -d --outDir --outFile --outfile --outdir --out-dir --output --output-path --file --dir";
        for output in args.values(flags).filter(|output| !output.is_empty()) {
            self.launch.outputs.push(self.path(output));
        }
    }

    /// Only the copies are output: the folder that they go into may hold sources too.
    pub(super) fn copy(&mut self, args: Args<'_>) {
        let Some((target, sources)) = args.rest.split_last() else {
            return;
        };
        let target = self.path(target);
        if target.is_dir() {
            let names = sources
                .iter()
                .filter_map(|source| Path::new(source).file_name());
            self.launch
                .outputs
                .extend(names.map(|name| target.join(name)));
        } else {
            self.launch.outputs.push(target);
        }
    }
}
