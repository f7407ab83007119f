//! Runs the commands of the guides, and checks that what they show of the output is still there.

use crate::support::Workspace;
use std::path::Path;

/// Each command of its `console` blocks, with the lines shown after it.
fn commands(page: &str) -> Vec<(&str, Vec<&str>)> {
    let blocks = page.split("```console\n").skip(1).filter_map(|rest| rest.split("```").next());
    let mut commands: Vec<(&str, Vec<&str>)> = Vec::new();
    for line in blocks.flat_map(str::lines) {
        match line.strip_prefix("$ ") {
            Some(command) => commands.push((command, Vec::new())),
            None => commands.last_mut().unwrap().1.push(line),
        }
    }
    commands
}

/// Figures and verdicts vary with the machine, so only what comes before them is compared.
fn opening(line: &str) -> &str {
    let before_figures = line.trim().split(|c: char| c.is_ascii_digit() || c == ':').next().unwrap_or_default();
    before_figures.split("  ").next().unwrap_or_default().trim_end_matches("...")
}

fn follow(name: &str) {
    let workspace = Workspace::new();
    workspace.script("tokpace", r#"exec "$TOKPACE" "$@""#);
    let workspace = workspace.with_scripts();
    let page = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(name)).unwrap();
    let commands = commands(&page);
    assert!(!commands.is_empty());
    for (command, shown) in commands {
        let ran = workspace.finish(workspace.spawn(workspace.command("sh").args(["-c", command])));
        // A gate's command ends by printing its status.
        assert_eq!(ran.exit, Some(0), "{command}");
        let printed = ran.stdout + &ran.stderr;
        for line in shown {
            assert!(printed.contains(opening(line)), "{command} no longer prints: {line}");
        }
    }
    assert_eq!(workspace.processes(), []);
}

#[test]
fn a_first_run() {
    follow("first-run.md");
}

#[test]
fn sizing_a_deployment() {
    follow("guides/size.md");
}

#[test]
fn comparing_two_servers() {
    follow("guides/compare.md");
}

#[test]
fn gating_a_pull_request() {
    follow("guides/gate.md");
}

#[test]
fn replaying_agents() {
    follow("guides/agents.md");
}

#[test]
fn finding_why_it_is_slow() {
    follow("guides/slow.md");
}

#[test]
fn tuning_an_engine() {
    follow("guides/tune.md");
}
