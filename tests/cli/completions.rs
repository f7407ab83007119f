//! Shell completions and man pages.

use crate::support::Workspace;

#[test]
fn bash_completes_commands_flags_and_values() {
    let workspace = Workspace::new();
    workspace.write("completions", workspace.run("completions bash").stdout);
    for (words, offered) in
        [("m", "merge man"), ("g", ""), ("serve --distri", "--distributed"), ("sweep --vary c", "concurrency")]
    {
        let script = format!(
            "source completions; COMP_WORDS=(tokpace {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _tokpace tokpace ${{COMP_WORDS[COMP_CWORD]}} ${{COMP_WORDS[COMP_CWORD - 1]}}; echo ${{COMPREPLY[*]}}"
        );
        let ran = workspace.finish(workspace.spawn(workspace.command("/bin/bash").args(["-c", &script])));
        assert_eq!(ran.stdout.trim(), offered);
    }
}

#[test]
fn each_command_that_the_man_page_names_has_a_page() {
    let workspace = Workspace::new();
    let main = workspace.run("man").stdout;
    assert!(workspace.run("man pages").exit == Some(0));
    assert!(workspace.read("pages/tokpace.1") == main);
    let named =
        Vec::from_iter(main.lines().filter_map(|line| line.strip_suffix("(1)")).map(|name| name.replace('\\', "")));
    assert!(named.contains(&"tokpace-serve".into()));
    assert!(!named.contains(&"tokpace-guard".into()));
    named.iter().for_each(|name| assert!(workspace.read(&format!("pages/{name}.1")).contains(".SH SYNOPSIS")));
    assert!(workspace.read("pages/tokpace-serve.1").contains(r"\-\-request\-rate"));
    assert!(workspace.read("pages/tokpace-history-check.1").contains("tokpace history check"));
}
