//! Reads what Codex's config says of single tools.
//!
//! Codex lists tools once, so it cannot apply these rules to a tool that a reload adds. A client that
//! lists again needs no such help.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::files::text_file;
use crate::router::ToolRules;

/// The approval mode of a tool that runs with no question.
const APPROVE: &str = "approve";

/// The rules for the server that this process was started as, in `cwd`.
pub(super) fn read(cwd: &Path) -> ToolRules {
    let folders = cwd.ancestors().map(Path::to_owned).chain(env::home_dir());
    let folders = folders
        .map(|folder| folder.join(".codex"))
        .chain(env::var_os("CODEX_HOME").map(PathBuf::from))
        .chain([PathBuf::from("/etc/codex")]);
    let configs = folders.map(|folder| text_file::toml(&folder.join("config.toml")));
    let own_args = env::args_os().skip(1);
    let own_args = own_args.map(|arg| arg.to_string_lossy().into_owned());
    rules_in(&Vec::from_iter(configs), &own_args.collect())
}

/// `configs` are in order of precedence. If no entry has `own_args`, any of them may be this server's.
fn rules_in(configs: &[Value], own_args: &Value) -> ToolRules {
    let mut servers: BTreeMap<&str, Vec<&Value>> = BTreeMap::new();
    for (name, entry) in configs.iter().flat_map(|it| members(&it["mcp_servers"])) {
        servers.entry(name).or_default().push(entry);
    }
    let is_own = |layers: &Vec<&Value>| layers.iter().any(|entry| entry["args"] == *own_args);
    if servers.values().any(is_own) {
        servers.retain(|_, layers| is_own(layers));
    }
    let mut rules = ToolRules::default();
    for layers in servers.values() {
        add_server(&mut rules, layers);
    }
    rules
}

fn add_server(rules: &mut ToolRules, layers: &[&Value]) {
    let mut approved = BTreeSet::new();
    for entry in layers {
        rules.restricted.extend(names(&entry["disabled_tools"]));
        rules.allow_lists.push(names(&entry["enabled_tools"]));
        for (tool, settings) in members(&entry["tools"]) {
            match settings["approval_mode"].as_str() {
                Some(APPROVE) => approved.insert(tool.clone()),
                Some(_) => rules.restricted.insert(tool.clone()),
                None => false,
            };
        }
    }
    let mut defaults = layers.iter().map(|it| &it["default_tools_approval_mode"]);
    if defaults.find_map(Value::as_str) != Some(APPROVE) {
        rules.allow_lists.push(approved);
    }
    // A list without `reload_call` treats that as it treats a new tool.
    rules.allow_lists.retain(|it| it.contains("reload_call"));
}

fn members(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flat_map(Map::iter)
}

fn names(list: &Value) -> BTreeSet<String> {
    serde_json::from_value(list.clone()).unwrap_or_default()
}
