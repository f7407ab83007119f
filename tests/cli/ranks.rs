//! `serve --distributed` and `merge`. Each rank has a workspace of its own, as if on another machine.

use crate::bad_input::assert_refused;
use crate::mock::*;
use crate::support::{Process, Ran, Workspace, wait_for};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

const LOAD: &str = "--num-prompts 12 --input-len 32 --output-len 4";

struct Job {
    home: Workspace,
    url: String,
}

struct Rank(Workspace, Process);

impl Rank {
    fn finish(self) -> Ran {
        self.0.finish(self.1)
    }
}

impl Job {
    fn new(url: &str) -> Self {
        Self { home: Workspace::new(), url: url.into() }
    }

    fn start_on(&self, machine: Workspace, flags: &str) -> Rank {
        let url = &self.url;
        let shared = self.home.path("shared");
        let line = format!("serve --distributed --base-url {url} --result-dir {} {LOAD}", shared.display());
        let process = machine.start(&format!("{line} --start-delay 0.2 {flags}"), &[]);
        Rank(machine, process)
    }

    fn start(&self, rank: u32, ranks: u32, flags: &str) -> Rank {
        self.start_on(Workspace::new(), &format!("--rank {rank} --ranks {ranks} {flags}"))
    }

    fn run(&self, ranks: u32, flags: &str) -> Vec<Ran> {
        finish_all((0..ranks).map(|rank| self.start(rank, ranks, flags)).collect())
    }

    fn merge(&self, flags: &str) -> Ran {
        self.home.run(&format!("merge shared --save-result --result-filename result.json {flags}"))
    }

    fn measure(&self, ranks: u32, flags: &str) -> Ran {
        assert!(self.run(ranks, flags).iter().all(|ran| ran.exit == Some(0)));
        self.merge("")
    }

    fn records(&self, name: &str) -> Vec<Value> {
        let lines = self.home.read(&format!("{name}.records.jsonl"));
        let lines = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        lines.filter_map(|line| line.get("request").cloned()).collect()
    }

    fn notices(&self) -> Vec<String> {
        let entries = fs::read_dir(self.home.path("shared/.ranks")).into_iter().flatten().flatten();
        let notices = entries.filter(|entry| entry.path().extension() == Some("json".as_ref()));
        notices.filter_map(|entry| fs::read_to_string(entry.path()).ok()).collect()
    }
}

fn finish_all(ranks: Vec<Rank>) -> Vec<Ran> {
    ranks.into_iter().map(Rank::finish).collect()
}

fn each_rank(ran: &Ran, pointer: &str) -> Value {
    ran.ours("/ranks").as_array().unwrap().iter().map(|rank| rank.pointer(pointer).unwrap().clone()).collect()
}

fn nanos(record: &Value, pointer: &str) -> i64 {
    record.pointer(pointer).unwrap().as_i64().unwrap()
}

/// Those that arrive before it is opened wait for that.
fn held(is_held: fn(&Request) -> bool) -> (Mock, Arc<AtomicBool>) {
    let is_open = Arc::new(AtomicBool::new(false));
    let gate = is_open.clone();
    let wait = Step::Call(Arc::new(move || wait_for("the test to go on", || gate.load(SeqCst))));
    (
        Mock::generating(move |request| {
            [Vec::from_iter(is_held(request).then(|| wait.clone())), good(request)].concat()
        }),
        is_open,
    )
}

#[test]
fn the_ranks_send_just_what_one_process_would_and_the_percentiles_are_of_all() {
    let mock = Mock::healthy();
    let job = Job::new(&mock.url);
    let flags = "--request-rate 40 --random-prefix-len 8 --random-range-ratio 0.5";
    let ran = job.measure(3, &format!("{flags} --metric-percentiles 75 --label mine --metadata gpu=none"));
    assert_eq!(
        (ran.outcome(), ran.lasting_codes(), each_rank(&ran, "/requests")),
        ((0, 12, 0), vec![], json!([4, 4, 4]))
    );
    assert_eq!(
        json!(["label", "gpu", "request_rate", "num_prompts"].map(|key| &ran.result[key])),
        json!(["mine", "none", 40.0, 12])
    );
    assert_eq!(
        job.home.files("shared"),
        [".ranks", "rank-0.records.jsonl", "rank-1.records.jsonl", "rank-2.records.jsonl"]
    );

    let own = (0..3).flat_map(|rank| job.records(&format!("shared/rank-{rank}")));
    let mut ttfts =
        Vec::from_iter(own.map(|r| (nanos(&r, "/reply/token_times/0") - nanos(&r, "/dispatch/sent")) as f64 / 1e6));
    ttfts.sort_by(f64::total_cmp);
    assert!((ran.result["p75_ttft_ms"].as_f64().unwrap() - (ttfts[8] * 0.75 + ttfts[9] * 0.25)).abs() < 1e-5);

    let plan = Workspace::new().plan(&format!("{LOAD} {flags} --text-seed {}", ran.ours("/workload/text_seed")));
    let planned = HashSet::<String>::from_iter(plan.planned("/body/prompt").iter().map(|p| p.as_str().unwrap().into()));
    assert_eq!((HashSet::from_iter(mock.prompts()), mock.prompts().len()), (planned, 12));
    // On the common clock, each request keeps its place in the schedule, but for how late its rank began.
    let mut merged = job.records("result");
    let late = each_rank(&ran, "/late_ms");
    merged.sort_by_key(|record| record["asked"]["index"].as_u64());
    let latest_ms = late.as_array().unwrap().iter().map(|ms| ms.as_f64().unwrap()).fold(0.0, f64::max);
    for (record, due) in merged.iter().zip(plan.planned("/due_s")) {
        let at_ms = (nanos(record, "/dispatch/scheduled") - nanos(&merged[0], "/dispatch/scheduled")) as f64 / 1e6;
        assert!((at_ms - due.as_f64().unwrap() * 1e3).abs() <= latest_ms + 1e-3);
    }

    let again = job.merge("--metric-percentiles 50 --goodput e2el:0 --label other");
    assert_eq!(
        json!([again.result["p50_ttft_ms"], again.result["request_goodput"]]),
        json!([ran.result["median_ttft_ms"], 0.0])
    );
    assert_eq!(json!([again.ours("/settings/label"), &again.result["gpu"]]), json!(["other", "none"]));
    let report = job.home.run("merge shared --save-result --result-dir shared");
    assert!(report.exit == Some(0));
    assert!(job.merge("").outcome() == (0, 12, 0));
    assert_eq!(job.home.run("report shared").exit, Some(0));
}

#[test]
fn the_cap_and_the_warm_up_are_totals_and_the_cache_is_reset_once_between_them() {
    let busy = Arc::new(AtomicUsize::new(0));
    let most = Arc::new(AtomicUsize::new(0));
    let peak = most.clone();
    let mock = Mock::new(move |request| {
        if !request.is_generation() {
            return request.path.contains("reset_prefix_cache").then(|| plain(200, "{}"));
        }
        peak.fetch_max(busy.fetch_add(1, SeqCst) + 1, SeqCst);
        let busy = busy.clone();
        let peak = peak.clone();
        let is_warm_up = request.number < 4;
        let hold = move || {
            wait_for("all slots to be taken", || is_warm_up || peak.load(SeqCst) >= 3);
            busy.fetch_sub(1, SeqCst);
        };
        Some([vec![Step::Sleep(20), Step::Call(Arc::new(hold))], good(request)].concat())
    });
    let ran = Job::new(&mock.url).measure(2, "--max-concurrency 3 --num-warmups 4 --reset-prefix-cache");
    assert_eq!((ran.outcome(), most.load(SeqCst), each_rank(&ran, "/requests")), ((0, 12, 0), 3, json!([8, 4])));
    let resets = mock.requests().into_iter().filter(|request| request.path.contains("reset_prefix_cache"));
    assert_eq!((Vec::from_iter(resets.map(|request| request.number)), mock.generations().len()), (vec![4], 16));
}

#[test]
fn ranks_find_out_before_their_start_what_a_strict_server_refuses() {
    let mock = crate::trust::strict(&["model", "prompt", "max_tokens", "stream", "stream_options", "logprobs"]);
    let ran = Job::new(&mock.url).measure(2, "");
    assert_eq!((ran.outcome(), ran.ours("/settings/ignore_eos")), ((0, 12, 0), &json!(false)));
}

#[test]
fn conversations_stay_whole_and_the_servers_counters_cover_all_ranks() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("");
    let job = Job::new(&url);
    let flags =
        "--backend openai-chat --multi-turn --multi-turn-num-turns 3 --num-prompts 5 --max-concurrency 2 --seed 1";
    let ran = job.measure(2, flags);
    assert_eq!(
        (ran.outcome(), ran.lasting_codes(), &ran.result["conversations_completed"]),
        ((0, 15, 0), vec![], &json!(5))
    );
    let talks = job.records("shared/rank-1").into_iter().map(|record| nanos(&record, "/asked/turn/conversation"));
    let talks = Vec::from_iter(talks);
    assert!(talks.len() >= 6);
    assert!(talks.chunk_by(|one, next| one == next).all(|turns| turns.len() == 3));
    assert_eq!(ran.ours("/server_metrics/generated_tokens"), &ran.result["total_output_tokens"]);
}

#[test]
fn a_duration_a_file_and_a_rank_with_nothing_to_send() {
    let mock = Mock::healthy();
    let ran = Job::new(&mock.url).measure(3, "--request-rate 2 --burstiness inf --duration 0.75");
    assert_eq!(
        (ran.outcome(), each_rank(&ran, "/requests").as_array().unwrap().len(), ran.ours("/metrics/unsent")),
        ((0, 2, 0), 3, &json!(0))
    );
    assert!(ran.result["duration"].as_f64().unwrap() >= 0.75);

    let job = Job::new(&mock.url);
    let flags = "--ranks 2 --dataset-name custom --dataset-path p.jsonl --num-prompts all";
    let with_file = |rank: usize, word: &str| {
        let machine = Workspace::new();
        machine.write(
            "p.jsonl",
            (0..5).map(|n| format!("{}\n{{}}\n", json!({"prompt": format!("{word} {n}")}))).collect::<String>(),
        );
        job.start_on(machine, &format!("{flags} --rank {rank} --skip-chat-template"))
    };
    let unlike = finish_all(vec![with_file(0, "a"), with_file(1, "b")]);
    assert_refused(&unlike[0], 2, "rank 1 differs from rank 0 in the dataset's SHA-256");
    finish_all(vec![with_file(0, "a"), with_file(1, "a")]);
    assert_eq!(job.merge("").outcome(), (0, 5, 0));
}

#[test]
fn a_rank_that_waits_too_long_says_which_are_missing() {
    let mock = Mock::healthy();
    let job = Job::new(&mock.url);
    assert_refused(&job.start(0, 5, "--rank-timeout 0.2").finish(), 1, "ranks 1-4 of 5 did not come within 200ms");
    let (job, ready) = (Job::new(&mock.url), |job: &Job, count| wait_for("a notice", || job.notices().len() == count));
    let patient = job.start(1, 4, "");
    ready(&job, 1);
    assert_refused(&job.start(3, 4, "--rank-timeout 0.2").finish(), 1, "ranks 0, 2 of 4 did not come");
    let lead = job.start(0, 4, "");
    wait_for("rank 1 to be listed", || job.notices().iter().any(|notice| notice.contains(r#"{"rank":1,"id""#)));
    lead.1.signal("TERM");
    assert_eq!(lead.finish().exit, Some(143));
    assert_refused(&patient.finish(), 1, "gave up: it was stopped by a signal");
    assert!(mock.requests().is_empty());

    let (slow, is_open) = held(|_| true);
    let job = Job::new(&slow.url);
    let _warming = job.start(0, 2, "--num-warmups 1");
    let waiting = job.start(1, 2, "--num-warmups 1 --rank-timeout 5");
    assert_refused(&waiting.finish(), 1, "rank 0 of 2 did not get ready");
    is_open.store(true, SeqCst);
}

#[test]
fn a_repeated_mismatched_or_failing_rank_stops_all_before_the_load_and_the_folder_stays_usable() {
    let mock = Mock::healthy();
    let job = Job::new(&mock.url);
    let nowhere = closed_port();
    for (others, words) in [
        (vec![(1, 3, String::new()), (1, 3, String::new())], "there are two of rank 1"),
        (vec![(1, 2, String::new())], "rank 1 is one of 2, and rank 0 one of 3"),
        (
            vec![(1, 3, String::new()), (2, 3, "--request-rate 5".into())],
            "rank 2 differs from rank 0 in --request-rate (5.0",
        ),
        (vec![(1, 3, format!("--base-url {}", nowhere.1)), (2, 3, String::new())], "refused"),
    ] {
        let others = others.iter().map(|(rank, ranks, flags)| job.start(*rank, *ranks, flags));
        for ran in finish_all([job.start(0, 3, "")].into_iter().chain(others).collect()) {
            assert!(ran.exit != Some(0), "{words}: {}", ran.stderr);
            assert!(ran.stderr.contains(words), "{words}: {}", ran.stderr);
        }
    }
    assert_refused(&finish_all(vec![job.start(0, 2, ""), job.start(0, 2, "")])[1], 2, "there are two of rank 0");
    let killed = job.start(1, 2, "");
    let before = job.notices().len();
    wait_for("its notice", || {
        job.notices().iter().any(|notice| notice.contains("preparing")) && job.notices().len() >= before
    });
    drop(killed);
    assert_refused(&job.start(0, 2, "--rank-timeout 0.3").finish(), 1, "rank 1 of 2 did not come");
    assert!(mock.generations().is_empty());
    assert_eq!(job.measure(2, "--threads 1").outcome(), (0, 12, 0));
}

#[test]
fn leftovers_copies_and_damage_are_refused_and_a_missing_rank_is_invalid() {
    let mock = Mock::healthy();
    let [job, earlier] = [(); 2].map(|()| Job::new(&mock.url));
    assert_eq!([&job, &earlier].map(|job| job.measure(2, "").outcome()), [(0, 12, 0); 2]);
    let name = "shared/rank-1.records.jsonl";
    let own = job.home.read("shared/rank-1.records.jsonl");
    job.run(2, "").iter().for_each(|ran| assert_refused(ran, 2, "is there already, from an earlier job"));
    assert_refused(&job.merge("--result-dir shared --result-filename rank-1.json"), 2, "kept for a rank's records");
    assert_refused(&job.merge("--save-detailed"), 2, "must be given to the run");
    assert!(job.home.read(name) == own);
    assert!(mock.generations().len() == 24);

    let lines = Vec::from_iter(own.split_inclusive('\n'));
    for (content, words) in [
        (earlier.home.read(name), "are of different jobs"),
        (own.replace("\"request_rate\":\"inf\"", "\"request_rate\":3"), "differs from rank 0 in --request-rate"),
        ([&lines[..2], &lines[3..]].concat().concat(), "it has 5 requests, of 6 written"),
        ([&lines[..2], &lines[1..2], &lines[3..]].concat().concat(), "is in the records twice"),
        (
            own.replacen("\"token_times\":[", "\"token_times\":[999999999999999,", 1),
            "line 2: its token times are out of order",
        ),
        (own.repeat(2), "line 9 comes after the closing line"),
        (own[..own.len() - 9].into(), "rank-1.records.jsonl: line 8"),
        (String::new(), "line 1 is not of records"),
    ] {
        job.home.write(name, content);
        assert_refused(&job.merge(""), 2, words);
    }
    job.home.write(name, &own);
    job.home.write("shared/copy of it.jsonl", &own);
    assert_refused(&job.merge(""), 2, "rank 1 is there twice");
    [name, "shared/copy of it.jsonl"].iter().for_each(|name| fs::remove_file(job.home.path(name)).unwrap());
    let ran = job.merge("");
    assert_eq!((ran.outcome(), ran.lasting_codes()), ((1, 6, 0), vec!["rank_missing"]));
    assert!(ran.stdout.contains("the records of rank 1 of 2 are missing"));
    assert_refused(&job.home.run("report shared"), 2, "join its ranks with `tokpace merge");
    assert_refused(&job.home.run("merge tmp"), 2, "has no rank's records");
}

#[test]
fn a_rank_that_is_killed_or_stopped_makes_the_result_invalid() {
    for (signal, code) in [("KILL", "rank_missing"), ("INT", "interrupted")] {
        let (mock, is_open) = held(|_| true);
        let job = Job::new(&mock.url);
        let ranks = Vec::from_iter((0..2).map(|rank| job.start(rank, 2, "--hardware none")));
        wait_for("all requests", || mock.generations().len() == 12);
        let [lead, other] = ranks.try_into().ok().unwrap();
        other.1.signal(signal);
        other.finish();
        is_open.store(true, SeqCst);
        assert_eq!(lead.finish().exit, Some(0));
        let ran = job.merge("");
        assert_eq!((ran.outcome(), ran.lasting_codes()), ((1, 6, 0), vec![code]));
    }
}

#[test]
fn a_rank_that_starts_late_is_named() {
    let mock = Mock::healthy();
    let job = Job::new(&mock.url);
    let [lead, late] = [0, 1].map(|rank| job.start(rank, 2, "--start-delay 4 --hardware none"));
    wait_for("the start to be set", || job.notices().iter().any(|notice| notice.contains("starting")));
    late.1.signal("STOP");
    assert_eq!(lead.finish().exit, Some(0));
    std::thread::sleep(std::time::Duration::from_millis(100));
    late.1.signal("CONT");
    assert_eq!(late.finish().exit, Some(0));
    let ran = job.merge("");
    assert!(ran.outcome() == (0, 12, 0));
    assert!(ran.codes().contains(&"ranks_apart"));
    assert!(ran.stdout.contains("rank 1 started apart"));
    assert!(job.merge("--strict").exit == Some(1));
}

#[test]
#[cfg(target_os = "linux")]
fn a_clock_that_is_an_hour_ahead_is_noticed_and_allowed_for() {
    let mock = Mock::healthy();
    let job = Job::new(&mock.url);
    let library = job.home.compile("clock_ahead.c", "-shared -fPIC", "c.so");
    let ahead = Workspace::new().with("LD_PRELOAD", library.to_str().unwrap()).with("JOB_COMPLETION_INDEX", "1");
    finish_all(vec![job.start(0, 2, ""), job.start_on(ahead, "--ranks 2")]);
    let ran = job.merge("");
    let clock = |key: &str| ran.ours(&format!("/ranks/1/clock/{key}")).as_f64().unwrap();
    assert!((clock("offset_ms") - 3.6e6).abs() <= clock("doubt_ms"));
    assert!(clock("doubt_ms") < 1e5);
    assert!(ran.outcome() == (0, 12, 0));
    assert!(ran.result["duration"].as_f64().unwrap() < 600.0);
    assert!(ran.stdout.contains("The clock of rank 1 is up to 3"));
}

#[test]
fn no_secret_reaches_the_shared_folder_and_the_merge_needs_none() {
    let mock = Mock::healthy();
    let job = Job::new(&mock.url.replace("//", "//me:hunter1@"));
    let flags = r#"--header X-Key=hunter2 --extra-body {"token":"hunter3"} --top-k -1 --goodput ttft:90000 tpot:90000"#;
    let ran = job.measure(2, flags);
    assert_eq!((ran.outcome(), ran.ours("/metrics/good_requests")), ((0, 12, 0), &json!(12)));
    let records = (0..2).map(|rank| job.home.read(&format!("shared/rank-{rank}.records.jsonl")));
    assert!(records.chain(job.notices()).chain([ran.result.to_string()]).all(|text| !text.contains("hunter")));
}

#[test]
fn what_ranks_cannot_share_is_refused() {
    let workspace = Workspace::new();
    let mock = Mock::healthy();
    for (flags, words) in [
        ("--rank 0 --ranks 2 --engine sim", "start one first"),
        ("--rank 0 --ranks 3 --max-concurrency 2", "must be at least 3"),
        ("--rank 0 --ranks 2 --num-runs 2", "makes one run"),
        ("--rank 0 --ranks 2 --result-filename a/b.json", "only a name"),
        ("--rank 2 --ranks 2", "no rank 2 among 2"),
        ("", "found no rank"),
    ] {
        let server = if flags.contains("--engine") { String::new() } else { format!("--base-url {}", mock.url) };
        assert_refused(&workspace.run(&format!("serve {server} --distributed --result-dir d {flags}")), 2, words);
    }
    assert_refused(&workspace.serve(&mock.url, "--distributed"), 2, "--result-dir");
    assert_refused(&workspace.serve(&mock.url, "--rank 1"), 2, "--distributed");
    assert!(mock.requests().is_empty());
}

#[test]
fn a_rank_that_is_stopped_while_all_wait_for_the_start_ends_the_others() {
    let mock = Mock::healthy();
    for stopped in [0, 1] {
        let job = Job::new(&mock.url);
        let ranks = Vec::from_iter((0..3).map(|rank| job.start(rank, 3, "--start-delay 1h")));
        wait_for("the start to be set", || job.notices().iter().any(|notice| notice.contains("starting")));
        ranks[stopped].1.signal("TERM");
        assert!(finish_all(ranks)[2].stderr.contains("stopped by a signal"));
        assert!(job.home.files("shared") == [".ranks"]);
    }
    assert!(mock.generations().is_empty());
}

#[test]
fn ranks_that_end_far_apart_are_suspect_and_the_notes_of_each_are_kept() {
    let mock = Mock::generating(|request| match request.header("x-slow") {
        Some(_) if request.header("x-request-id").unwrap().contains("warmup") => plain(500, "oops"),
        Some(_) => [vec![Step::Sleep(500)], good(request)].concat(),
        None => good(request),
    });
    let job = Job::new(&mock.url);
    let flags = "--max-concurrency 2 --num-warmups 2 --hardware none";
    finish_all(vec![
        job.start(0, 2, &format!("{flags} --header x-fast=1")),
        job.start(1, 2, &format!("{flags} --header x-slow=1")),
    ]);
    let ran = job.merge("");
    assert!(ran.outcome() == (0, 12, 0));
    assert!(ran.codes().contains(&"ranks_uneven"));
    assert!(ran.ours("/notes").to_string().contains("rank 1: 1 of 1 warm-up requests failed"));
}

#[test]
fn rank_0_saves_its_records_before_it_waits_and_samples_that_are_missing_are_noted() {
    let mock = Mock::new(|request| match request.header("x-slow") {
        _ if request.path.ends_with("/metrics") => Some(plain(200, "vllm:generation_tokens_total 0")),
        Some(_) if request.is_generation() => Some(vec![Step::Sleep(300_000)]),
        _ => None,
    });
    let job = Job::new(&mock.url);
    let _ranks = [job.start(0, 2, "--header x-fast=1"), job.start(1, 2, "--header x-slow=1")];
    wait_for("rank 0's records", || job.home.path("shared/rank-0.records.jsonl").exists());
    let ran = job.merge("");
    assert!(ran.outcome() == (1, 6, 0));
    assert!(ran.stderr.contains("rank-0.samples is missing"));
}

#[test]
fn ranks_share_out_whole_sessions() {
    let traces = crate::session_loads::workspace_with_traces();
    let mock = Mock::healthy();
    let dataset = format!("--dataset-name sessions --dataset-path {}", traces.path("a.jsonl").display());
    let merged = Job::new(&mock.url).measure(2, &format!("{dataset} --max-concurrency 4"));
    assert_eq!((merged.outcome(), crate::conversations::talks(&merged)), ((0, 24, 0), [12, 0, 0, 0]));
    let sent = mock.generations();
    assert_eq!(HashSet::<_>::from_iter(sent.iter().map(|request| request.header("x-session-id"))).len(), 12);
    assert_eq!(HashSet::<_>::from_iter(sent.iter().map(|request| request.body["messages"].to_string())).len(), 24);
}
