//! Starting engines, and stopping all that they started and nothing else.

use crate::mock::Mock;
use crate::support::{PROGRAM, Process, Ran, Workspace, signal, wait_for};
use serde_json::json;
use std::net::TcpListener;
use std::process::Command;

const SERVE: &str =
    "serve --input-len 8 --output-len 4 --max-concurrency 2 --save-result --result-filename result.json";
const SHORT: &str = "--num-prompts 2";
const ENDLESS: &str = "--duration 1h";
const SIM: &str = r#""$TOKPACE" sim --step-ms 2 --port "$1""#;

/// Workers that ignore SIGTERM: one renamed, orphaned and in a new session, one stopped, and one that is started anew.
const HARD_TO_STOP: &str = r#"
trap '' TERM
ln -sf /bin/sh ./worker
(setsid ./worker -c 'printf VLLM::Worker >/proc/$$/comm; touch renamed; while :; do sleep 1000; done' &)
./worker -c 'touch stopped; kill -s STOP $$' &
while :; do setsid sleep 1000; done &
until [ -e renamed ] && [ -e stopped ]; do sleep 0.01; done"#;

fn workspace(script: &str) -> Workspace {
    let workspace = Workspace::new().with_scripts();
    workspace.script("engine", script);
    workspace
}

fn start(workspace: &Workspace, flags: &str) -> Process {
    workspace.start(&format!("{SERVE} {flags}"), &["--launch", "engine {port}"])
}

fn run(workspace: &Workspace, flags: &str) -> Ran {
    workspace.finish(start(workspace, flags))
}

fn id_of(workspace: &Workspace, name: &str) -> u32 {
    workspace.processes().iter().find(|(_, its_name)| its_name == name).unwrap().0
}

fn wait_for_file(workspace: &Workspace, name: &str) -> String {
    wait_for(name, || workspace.path(name).exists() && workspace.read(name).ends_with('\n'));
    workspace.read(name).trim().into()
}

#[test]
fn nothing_of_a_server_that_is_hard_to_stop_is_left_however_the_run_ends() {
    let elsewhere = Workspace::new();
    let namesake = ["-c", "printf VLLM::Worker >/proc/$$/comm; exec sleep 1000"];
    let mut bystander = Process(Command::new("sh").args(namesake).spawn().unwrap());
    let (mut other_sim, _) = elsewhere.sim("");
    for (flags, sent, exit) in [
        (SHORT, "", Some(0)),
        ("--num-prompts 2 --model wrong", "", Some(2)),
        (ENDLESS, "INT", Some(130)),
        (ENDLESS, "TERM", Some(143)),
        (ENDLESS, "USR1", None),
        (ENDLESS, "KILL", None),
    ] {
        let workspace = workspace(&format!("{HARD_TO_STOP}\n{SIM}"));
        let client = start(&workspace, &format!("--stop-timeout 0.2 {flags}"));
        if !sent.is_empty() {
            workspace.wait_for_reply();
            id_of(&workspace, "VLLM::Worker");
            signal(format!("-{}", client.0.id()), sent);
        }
        let ran = workspace.finish(client);
        assert_eq!(ran.exit, exit);
        if exit.is_some() {
            assert_eq!(workspace.processes(), [], "{flags} {sent}");
            assert!(ran.stderr.contains("SIGKILL ended"));
            assert!(ran.stderr.contains("VLLM::Worker (pid"));
        }
        wait_for("the guardian to finish", || workspace.processes().is_empty());
        assert!(!["INT", "TERM"].contains(&sent) || ran.codes()[0] == "interrupted");
    }
    assert_eq!([bystander.0.try_wait().unwrap(), other_sim.0.try_wait().unwrap()], [None, None]);
}

#[test]
fn tokpace_stops_the_engine_itself_when_the_guardian_is_killed() {
    let workspace = workspace(&format!("{HARD_TO_STOP}\n{SIM}"));
    let client = start(&workspace, &format!("--stop-timeout 0.2 {ENDLESS}"));
    workspace.wait_for_reply();
    signal(id_of(&workspace, "engine-guardian"), "KILL");
    let ran = workspace.finish(client);
    assert_eq!((ran.exit, ran.codes()[0], workspace.processes()), (Some(1), "engine_died", vec![]));
}

#[test]
fn ctrl_c_during_the_start_stops_it_and_a_second_one_does_not_wait() {
    let workspace = workspace(&format!("{HARD_TO_STOP}\necho >loading; sleep 1000"));
    let client = start(&workspace, &format!("--stop-timeout 1h {SHORT}"));
    wait_for_file(&workspace, "loading");
    client.signal("INT");
    wait_for("the first to be heard", || workspace.read("stderr").contains("stopping the engine"));
    client.signal("INT");
    let ran = workspace.finish(client);
    assert_eq!((ran.exit, workspace.processes(), ran.stderr.contains("error")), (Some(130), vec![], false));
}

#[test]
fn an_engine_gets_time_to_clean_up_and_its_log_and_start_up_time_are_kept() {
    let script = format!("trap 'sleep 0.2 && echo goodbye; exit' TERM; echo hello >&2; sleep 0.3; {SIM} & wait");
    let workspace = workspace(&script);
    let ran = run(&workspace, &format!("--stop-timeout 1h {SHORT}"));
    assert_eq!((ran.outcome(), ran.lasting_codes(), ran.stderr.contains("SIGKILL")), ((0, 2, 0), vec![], false));
    let log = std::fs::read_to_string(ran.ours("/engine/log").as_str().unwrap()).unwrap();
    assert!(log.starts_with("hello\n"), "{log}");
    assert!(log.ends_with("goodbye\n"), "{log}");
    assert!(ran.ours("/engine/startup_s").as_f64() >= Some(0.3));
    assert!(ran.ours("/engine/command") == "engine {port}");
}

#[test]
fn a_failed_start_is_told_with_the_end_of_the_log() {
    for (script, flags, words) in [
        ("setsid sleep 1000 & printf 'out of memory'; exit 3", "", "exited with status 3 before it was ready"),
        ("echo out of memory", "", "exited with status 0 before it was ready"),
        ("echo out of memory; kill -s SEGV 0", "", "was killed by SIGSEGV"),
        ("echo out of memory; sleep 1000", "--ready-check-timeout-sec 2", "was not ready within 2s"),
    ] {
        let workspace = workspace(script);
        let ran = run(&workspace, &format!("{SHORT} {flags}"));
        assert!(ran.stderr.contains(words), "{script}");
        assert!(ran.stderr.contains("ends:\n  | out of memory\n"), "{script}");
        assert_eq!((ran.exit, ran.result.is_null(), workspace.processes()), (Some(1), true, vec![]));
    }
}

#[test]
fn the_log_can_go_to_the_console() {
    let ran = run(&workspace("printf 'loading 10%%'; exit 3"), "--engine-log /dev/stdout");
    assert!(ran.stdout == "loading 10%");
    assert!(ran.stderr.contains("exited with status 3"));
}

#[test]
fn a_death_mid_run_ends_the_run_even_behind_a_wrapper_or_in_the_background() {
    let sim = format!("{SIM} & echo $! >pid");
    for script in [
        format!("{sim}; wait $!"),
        format!("{sim}; sleep 1000"),
        format!("sleep 1000 & {sim}; until [ -e result.records.jsonl.partial ]; do sleep 0.01; done"),
    ] {
        let workspace = workspace(&script);
        let client = start(&workspace, ENDLESS);
        workspace.wait_for_reply();
        signal(wait_for_file(&workspace, "pid"), "KILL");
        let ran = workspace.finish(client);
        assert_eq!((ran.exit, ran.codes()[0], workspace.processes()), (Some(1), "engine_died", vec![]));
        assert!(ran.outcome().1 > 0);
        assert!(ran.stderr.contains("during the run"));
        assert!(ran.stderr.contains("  | Simulating"));
    }
}

#[test]
fn another_jobs_server_on_the_port_gets_no_request() {
    let workspace = workspace("echo $1 >port; sleep 1000");
    let client = start(&workspace, SHORT);
    let port = wait_for_file(&workspace, "port");
    let stranger = Mock::on(TcpListener::bind(format!("127.0.0.1:{port}")).unwrap(), None, |_| None);
    let during = workspace.finish(client);
    let before = run(&workspace, &format!("{SHORT} --port {port}"));
    for ran in [during, before] {
        assert!(ran.exit == Some(1));
        assert!(ran.stderr.contains(&format!("port {port} is held by ")));
        assert!(ran.stderr.contains(&format!("(pid {})", std::process::id())));
    }
    assert_eq!((stranger.requests().len(), workspace.processes()), (0, vec![]));
}

#[test]
fn a_port_that_stays_taken_is_named_and_the_result_is_kept() {
    let on_stop = "wait; echo $1 >port; until [ -e taken ]; do sleep 0.01; done; exit";
    let workspace = workspace(&format!("trap '{on_stop}' TERM; {SIM} & wait"));
    let client = start(&workspace, &format!("{SHORT} --stop-timeout 1h --cleanup-timeout 0.1"));
    let _listener = TcpListener::bind(format!("127.0.0.1:{}", wait_for_file(&workspace, "port"))).unwrap();
    workspace.write("taken", "");
    let ran = workspace.finish(client);
    assert!(ran.outcome() == (1, 2, 0));
    assert!(ran.stderr.contains("the engine has stopped, but port"));
}

#[test]
fn wrong_input_is_found_before_an_engine_is_started() {
    let workspace = workspace("touch started");
    workspace.write("broken.json", "[{");
    for (flags, words) in [
        ("--dataset-name sharegpt --dataset-path broken.json", "broken.json"),
        ("--max-concurency 2", "did you mean --max-concurrency"),
        ("--base-url http://127.0.0.1:1", "cannot be used with"),
        ("--engine-log broken.json/log", "cannot write the engine's log"),
        ("--metrics-url nowhere", "must start with http"),
    ] {
        let ran = run(&workspace, flags);
        assert!(ran.exit == Some(2), "{flags}");
        assert!(ran.stderr.contains(words), "{flags}");
    }
    for (line, words) in [
        ("serve --launch engine", "needs {port}"),
        ("serve --launch engine{port}|cat --step-ms 9", "--step-ms would not reach the engine"),
        ("serve --engine vllm", "needs --model"),
        ("serve --engine vllm --model m --engine-path ./absent", "found no program ./absent"),
        ("serve --engine llama.cpp --model absent.gguf --engine-path bin/engine", "needs a GGUF file"),
        ("serve --port 1 -- --dtype half", "--dtype cannot change a running server"),
    ] {
        let ran = workspace.run(line);
        assert!(ran.exit == Some(2), "{line}");
        assert!(ran.stderr.contains(words), "{line}");
    }
    assert!(!workspace.path("started").exists());
}

#[test]
fn engine_flags_arrive_whole_and_no_secret_is_kept() {
    let workspace = workspace(&format!("printf '<%s>' \"$@\" \"$HF_TOKEN\"; {SIM}")).with("HF_TOKEN", "hf_secret1");
    let words =
        ["--launch", "engine {port}", "--config", r#"{"a": "$HOME's"}"#, "--hf-token", "hf_secret2", "--", "--seed"];
    let ran = workspace.finish(workspace.start(&format!("{SERVE} {SHORT} --engine-log logs/a"), &words));
    let log = workspace.read("logs/a");
    assert!(log.contains(r#"><--config><{"a": "$HOME's"}><--hf-token><***><--seed><***>"#), "{log}");
    assert!(
        ![ran.stderr, ran.result.to_string(), workspace.read("result.records.jsonl")].concat().contains("hf_secret")
    );
}

#[test]
fn each_engines_command_is_built_from_the_flags() {
    let workspace = Workspace::new();
    ["m.gguf", "a.gguf"].iter().for_each(|name| workspace.write(name, ""));
    workspace.write("lora/adapter_config.json", json!({"r": 8}).to_string());
    let shared = "--model org/m --served-model-name n --max-model-len 4096 --seed 1 --trust-remote-code -tp 2";
    let lines = [
        format!("serve --engine vllm {shared} --lora-modules a=lora n"),
        format!("throughput {shared} --enable-lora --lora-path lora --max-loras 2"),
        format!("latency --engine sglang {shared} --enable-lora --lora-path lora --max-lora-rank 8"),
        "latency --model m".into(),
        "latency --model m --enable-prefix-caching".into(),
        "latency --engine llama.cpp --model m.gguf --batch-size 4".into(),
        "serve --engine llama.cpp --model org/m:Q8_0 --max-concurrency 9 -np 2 --backend openai-embeddings".into(),
    ];
    let command = |line: &String| {
        let ran = workspace.run(&format!("{line} --dry-run"));
        let command = ran.stderr.lines().find_map(|line| line.strip_prefix("It would start: ")).unwrap();
        format!("{line}\n  {}\n", command.replace(&workspace.path("").display().to_string(), "/"))
    };
    insta::assert_snapshot!("engine_commands", lines.iter().map(command).collect::<String>());
}

#[test]
fn where_orphans_cannot_be_adopted_those_in_the_session_are_still_ended() {
    let workspace = workspace(&format!(
        "(sh -c 'trap \"\" TERM; touch up; sleep 1000' &)\nuntil [ -e up ]; do sleep 0.01; done\n{SIM}"
    ));
    let wrapper = workspace.compile("no_subreaper.c", "", "wrapper");
    let mut command = workspace.command(wrapper);
    command
        .arg(PROGRAM)
        .args(format!("{SERVE} {SHORT} --stop-timeout 0.2").split(' '))
        .args(["--launch", "engine {port}"]);
    let ran = workspace.finish(workspace.spawn(&mut command));
    assert_eq!((ran.outcome(), workspace.processes()), ((0, 2, 0), vec![]));
    assert!(ran.stderr.contains("lets no process adopt orphans"));
    assert!(ran.stderr.contains("SIGKILL ended"));
}
