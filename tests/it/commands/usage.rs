//! Help, completions, and mistakes on the command line.

use crate::support::{Era, Project, assert_mentions};

#[test]
fn a_mistake_gets_one_error_line_one_hint_and_status_2() {
    let project = Project::new();
    for (args, cause) in [
        ("--", "--"),
        ("--wach src -- node server.js", "--wach"),
        ("node server.js", "node"),
        ("--watch missing -- node server.js", "missing"),
        ("--ignore a[ -- node server.js", "a["),
        ("--hold 5 -- node server.js", "--hold"),
        ("--start-timeout 0s -- node server.js", "--start-timeout"),
        ("--max-message lots -- node server.js", "lots"),
        ("--poll=soon -- node server.js", "soon"),
        ("--build", "--build"),
        ("stauts", "stauts"),
        ("completions cmd", "cmd"),
    ] {
        let output = project.run(&Vec::from_iter(args.split(' ')));
        assert_mentions(&output.refusal(), &[cause]);
        assert_eq!(output.code, Some(2), "{args}");
    }
    assert!(project.starts().is_empty());
}

#[test]
fn a_command_that_is_not_found_fails_if_no_client_ever_spoke() {
    let project = Project::new();
    for flags in [&[][..], &["--child"]] {
        let output = project.run(&[flags, &["--", "no-such-runtime", "server.js"]].concat());
        assert!(
            output.code != Some(0) && output.stdout.is_empty(),
            "{output:#?}"
        );
        let line = |start| {
            output
                .stderr
                .lines()
                .filter(move |line| line.starts_with(start))
        };
        assert_mentions(&String::from_iter(line("error: ")), &["no-such-runtime"]);
        assert_eq!(
            [line("error: ").count(), line("hint: ").count()],
            [1, 1],
            "{output:#?}"
        );
    }
}

#[test]
fn a_direct_run_passes_on_the_servers_exit_status() {
    let project = Project::new();
    let mut client = project.connect(Era::Legacy, &["--child", "--watch", "missing"]);
    client.start_call("crash", serde_json::json!({}));
    assert_eq!(client.wait_for_exit().code(), Some(3));
}

#[test]
fn help_and_version_go_to_stdout() {
    let project = Project::empty();
    assert_mentions(
        &project.run(&["--help"]).success(),
        &["claude mcp add", "--build", "restart"],
    );
    assert_mentions(
        &project.run(&["--version"]).success(),
        &[env!("CARGO_PKG_VERSION")],
    );
}

#[test]
fn completions_cover_flags_and_subcommands() {
    let project = Project::empty();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = project.run(&["completions", shell]).success();
        assert_mentions(&script, &["mcp-reload", "stop-first", "restart"]);
    }
}

#[cfg(unix)]
#[test]
fn bash_completes_after_a_subcommand() {
    use crate::support::{BINARY, Output};

    let script = r#"eval "$("$0" completions bash)"; COMP_WORDS=(mcp-reload init --client co); COMP_CWORD=3
        set -- $(complete -p mcp-reload | grep -o '_mcp[_a-z]*'); "$1" mcp-reload co --client; echo "${COMPREPLY[*]}""#;
    let project = Project::empty();
    let mut bash = project.program("bash");
    bash.args(["-c", script, BINARY]);
    assert_eq!(Output::of(bash, "").success(), "codex\n");
}

#[test]
fn output_into_a_closed_pipe_is_no_panic() {
    let project = Project::new();
    let _client = project.connect(Era::Legacy, &[]);
    project.break_code("v1", "boom");
    for args in [&["completions", "bash"][..], &["status"], &["logs"]] {
        let (_, writer) = std::io::pipe().unwrap();
        let status = project.command(args).stdout(writer).status().unwrap();
        assert_eq!(status.code(), Some(0), "{args:?}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn started_from_a_terminal_it_says_that_it_expects_a_client() {
    use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

    use crate::support::process::Running;
    use crate::support::until;

    let project = Project::new();
    drop(project.connect(Era::Legacy, &[]));
    assert!(!project.stderr().contains("claude mcp add"));

    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let keyboard = openpt(flags).unwrap();
    unlockpt(&keyboard).unwrap();
    let terminal = ioctl_tiocgptpeer(&keyboard, flags).unwrap();
    let mut proxy = Running(project.proxy(&[]).stdin(terminal).spawn().unwrap());
    until("the advice", || project.stderr().contains("claude mcp add"));
    // Ctrl-D.
    rustix::io::write(&keyboard, b"\x04").unwrap();
    assert_eq!(proxy.wait().code(), Some(0));
}
