//! Reading suite files of both formats, mostly by dry runs.

use crate::bad_input::assert_refused;
use crate::suites::SMALL;
use crate::support::{Ran, Workspace};
use serde_json::{Value, json};

fn serving() -> Value {
    json!({
        "test_name": "serving_m",
        "qps_list": [50.0, "inf"],
        "server_parameters": {"model": "org/m", "tensor_parallel_size": 1, "disable_log_stats": "", "max_model_len": 4096},
        "client_parameters": {"model": "org/m", "endpoint_type": "vllm", "num_prompts": 4, "random-output-len": 2},
    })
}

fn write_ascends(workspace: &Workspace) {
    let parameters = json!({"model": "org/m", "load_format": "dummy", "output_len": 2});
    let mut latency = json!({"test_name": "latency_m", "parameters": parameters});
    let mut throughput = json!({"test_name": "throughput_m", "parameters": parameters});
    latency["parameters"]["num_iters"] = json!(2);
    latency["parameters"]["num_iters_warmup"] = json!(0);
    throughput["parameters"]["num_prompts"] = json!(4);
    for (kind, test) in [("serving", serving()), ("latency", latency), ("throughput", throughput)] {
        workspace.write(&format!("benchmarks/tests/{kind}-tests.json"), format!("{:#}", json!([test])));
    }
}

fn names(ran: &Ran) -> Vec<&str> {
    assert_eq!(ran.exit, Some(0));
    ran.stdout.lines().filter(|line| !line.starts_with(' ')).collect()
}

#[test]
fn vllm_ascends_files_give_its_names_and_run_in_process_unless_told_otherwise() {
    let workspace = Workspace::new();
    write_ascends(&workspace);
    let ran = workspace.run("suite benchmarks --dry-run");
    insta::assert_snapshot!(ran.stdout);
    assert!(!workspace.path("results").exists());
    for flags in ["--no-in-process", "--engine sglang", "--base-url http://127.0.0.1:1", "--port 1", "--launch x{port}"]
    {
        let other = workspace.run(&format!("suite benchmarks --dry-run {flags}"));
        assert!(names(&other) == names(&ran), "{flags}");
        assert!(!other.stdout.contains("in-process"), "{flags}");
        assert_eq!(other.stdout.contains("--load-format dummy"), flags.contains("-in-") || flags.contains("sglang"));
    }
    let ran = workspace
        .run("suite benchmarks --dry-run --request-rate 3 --max-model-len 99 --without disable_log_stats -- -x");
    assert_eq!(names(&ran)[..2], ["serving_m_qps_3.json", "latency_m.json"]);
    assert!(!ran.stdout.contains("4096"));
    assert!(!ran.stdout.contains("log-stats"));
    assert!(ran.stdout.matches(" -x\n").count() == 6);
    assert_eq!(names(&workspace.with("TEST_SELECTOR", "^(lat|thr).*m$").run("suite benchmarks --dry-run")).len(), 2);
}

#[test]
fn they_run_on_another_engine_with_a_vision_test_and_the_keys_that_their_readers_need() {
    let workspace = Workspace::new();
    write_ascends(&workspace);
    workspace.write("arena/data/train-0.parquet", include_bytes!("../fixtures/vision_arena.parquet"));
    let mut vision = serving();
    vision["test_name"] = json!("serving_vl");
    vision["client_parameters"] = json!({
        "backend": "openai-chat", "dataset_name": "hf", "hf_split": "train", "endpoint": "/v1/chat/completions",
        "dataset_path": "arena", "hf_name": "lmarena-ai/vision-arena-bench-v0.1", "num_prompts": 4, "no_stream": "", "hf_output_len": 2,
    });
    workspace.write("vision.json", json!([vision]).to_string());
    let ran = workspace.run("suite benchmarks vision.json --engine sim");
    assert!(ran.exit == Some(0));
    assert!(workspace.read("results/benchmark_results.md").contains("than this: --tensor-parallel-size --disable-log"));
    assert_eq!(workspace.json("results/serving_vl_qps_inf.json")["tokpace"]["metrics"]["images"], 4);
    let serving = workspace.json("results/serving_m_qps_50.json");
    assert!(serving["model_name"].is_null());
    assert!(serving["tokpace"]["engine"]["command"].to_string().contains("-len 4096"));
    for name in ["latency_m", "throughput_m"] {
        assert_eq!(workspace.json(&format!("results/{name}.json"))["model_name"], "org/m");
    }
}

#[test]
fn vllms_defaults_merge_and_its_values_and_variables_reach_the_engine_as_they_are() {
    let workspace = Workspace::new().with_scripts();
    workspace
        .script("vllm", r#"printf '%s\n' "$A" "$B" "$@" >arguments; exec "$TOKPACE" sim --model org/m --port "$6""#);
    let mut defaults = serving();
    defaults["qps_list"] = json!(["inf"]);
    defaults["server_environment_variables"] = json!({"A": 1, "B": "old"});
    defaults.as_object_mut().unwrap().remove("test_name");
    let server = json!({
        "max-model-len": null, "a": "x; touch hacked", "bb": "$(touch hacked)", "sizes": "1 2", "quoted": "'{\"k\": 1}'",
        "object": {"k": [true]}, "enable_prefix_caching": false, "compilation_config.use_it": false,
    });
    let tests = json!([
        {"test_name": "serving_a", "tier": "base", "max_concurrency_list": [1, 2]},
        {"test_name": "serving_b", "server_parameters": server, "server_environment_variables": {"B": "`touch hacked` c"}},
        {"test_name": "serving_c", "client_parameters": {"model": "other"}},
    ]);
    workspace.write("tests/serving-tests.json", json!({"defaults": defaults, "tests": tests}).to_string());
    workspace.write("tests/serving-tests-hpu.json", "not read");
    let ran = workspace.run("suite tests");
    assert!(ran.exit == Some(0));
    assert!(ran.stdout.contains("skipped: serving_c_qps_inf_concurrency_4\n  its server's model"));
    let expected = "1|`touch hacked` c|serve|org/m|--enable-prompt-tokens-details|--tensor-parallel-size|1|--disable-log-stats|\
                    -a|x; touch hacked|--bb|$(touch hacked)|--sizes|1|2|--quoted|{\"k\": 1}|--object|{\"k\":[true]}|\
                    --no-enable-prefix-caching|--compilation-config.use_it|false";
    let mut arguments: Vec<String> = workspace.read("arguments").lines().map(String::from).collect();
    arguments.drain(4..8);
    assert_eq!((arguments.join("|"), workspace.path("hacked").exists()), (expected.into(), false));
    let result = workspace.json("results/serving_a_qps_inf_concurrency_2.json");
    assert_eq!([&result["max_concurrency"], &result["tensor_parallel_size"]], [&json!(2), &json!("1")]);
    assert!(
        workspace.json("results/serving_b_qps_inf_concurrency_4.commands")["server_command"]
            .to_string()
            .contains("vllm serve")
    );

    let workspace =
        workspace.with("PROMPTS_PER_CONCURRENCY", "5").with("MIN_NUM_PROMPTS", "7").with("REMOTE_HOST", "127.0.0.9");
    let shown = workspace.run("suite tests --dry-run --select _a_").stdout;
    assert!(shown.contains("--num-prompts 7 "));
    assert!(shown.contains("--num-prompts 10 "));
    assert!(shown.contains("--host 127.0.0.9 "));
}

#[test]
fn both_formats_read_the_same_however_they_were_saved() {
    let workspace = Workspace::new();
    let toml = format!("{SMALL}[[test]]\nname = 'größe'\nlabel = '''\na\nb'''\nmatrix.request-rate = [1, inf]\n");
    for (name, text, comment) in [("s.toml", toml, "# é\n"), ("s.json", format!("{:#}", json!([serving()])), "// é\n")]
    {
        let read = |name: &str, bytes: &[u8]| {
            workspace.write(name, bytes);
            workspace.run(&format!("suite {name} --dry-run"))
        };
        let expected = read(name, text.as_bytes()).stdout;
        let utf16 =
            |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        let texts = [
            format!("\u{feff}{text}"),
            text.replace('\n', "\r\n"),
            text.replace('\n', "\r"),
            text.replace("  ", "\t").replace("num-prompts", "num_prompts").trim_end().into(),
            format!("\n{comment}{}\n\n", text.replace("\"inf\"", "\"inf\",").replace("[1,", "[1.0,")),
        ];
        for bytes in texts.map(String::into_bytes).into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)])
        {
            assert_eq!(read(name, &bytes).stdout, expected);
        }
        assert!(expected.contains("_qps_inf.json"));
        assert!(read(&name.to_uppercase(), text.as_bytes()).stdout == expected);
        assert_refused(&read(name, &[b"\n# \xe9\n", text.as_bytes()].concat()), 2, "line 2 is not text in UTF-8");
    }
}

#[test]
fn an_error_names_the_file_and_line_and_what_was_meant() {
    let workspace = Workspace::new();
    for (keys, words) in [
        ("reqest-rate = 1", "s.toml:8: unknown key reqest-rate; did you mean request-rate?"),
        ("repeat = 2", "s.toml:8: unknown key repeat; did you mean repeats?"),
        (
            "tensor-parallel-size = 2",
            "s.toml:8: unknown key tensor-parallel-size; an engine's flag goes in engine-flags",
        ),
        ("engine-flags.tensor_paralel_size = 2", "s.toml:8: tensor_paralel_size: did you mean tensor_parallel_size?"),
        (
            "\nrequest-rate = -1",
            "s.toml:9: invalid value '-1' for '--request-rate <RPS>': it must be a number above zero",
        ),
        ("matrix.max-concurrency = [\n1,\n0]", "s.toml:10: invalid value '0'"),
        ("request-rate = [1, 2]", "s.toml:8: request-rate takes one value; a list goes in the matrix"),
        ("matrix.request-rate = []", "s.toml:8: the list for request-rate is empty"),
        ("matrix.request-rate = [1, 1.0]", "s.toml:7: two results would be saved as a_qps_1.json"),
        ("seed = 1\nmatrix.seed = [2]", "s.toml:9: seed is given outside the matrix too"),
        ("top_k = 1\ntop-k = 2", "s.toml:9: top-k is given twice"),
        ("batch-size = 2", "s.toml:8: a serve test has no batch-size"),
        ("benchmark = 'soak'", "s.toml:8: benchmark must be"),
        ("result-dir = '/'", "s.toml:8: result-dir cannot be set in a suite"),
        ("trace-speed = 2", "s.toml:8: --trace-speed needs sessions, or a trace"),
        ("slo = ['p99_tftt_ms < 5']", "s.toml:8: no figure is called p99_tftt_ms; did you mean p99_ttft_ms?"),
        ("slo = ['p101_ttft_ms < 5']", "no figure is called p101_ttft_ms"),
        ("slo = ['good_share > 99%']", "needs goodput"),
        ("slo = ['error_rate < 5']", "did you mean 5%?"),
        ("slo = ['error_rate < 5%']", "raise max-error-rate too"),
        ("engine-flags.max-num-seqs = [1, 2]", "a list goes in the matrix"),
        ("slo = ['duration = 5']", "must be a figure, one of"),
        ("repeats = 1000\nmatrix.seed = [1,2,3,4,5,6,7,8,9,10,11]", "over 10000 results"),
        ("[[test]]\nname = 'A'", "s.toml:9: two results would be saved as A.json; the other is from s.toml:7"),
        ("[[tests]]", "s.toml:8: unknown key tests at the top; did you mean test?"),
        ("label = “x”", "s.toml:8: "),
    ] {
        workspace.write("s.toml", format!("{SMALL}[[test]]\nname = 'a'\n{keys}"));
        assert_refused(&workspace.run("suite s.toml"), 2, words);
    }
    for (right, wrong, words) in [
        ("qps_list", "qps_lst", "s.json:4: unknown key qps_lst; did you mean qps_list?"),
        ("num_prompts", "num_promts", "s.json:17: unknown key num_promts; did you mean num_prompts?"),
        ("num_prompts", "request_rate", "s.json:17: request_rate would override the list"),
        ("serving_m", "m", "s.json:3: test_name must start with"),
        ("50.0,", "\"fast\",", "s.json:5: invalid value 'fast'"),
        ("4096", "4096 1", "s.json:12: "),
    ] {
        workspace.write("s.json", format!("{:#}", json!([serving()])).replace(right, wrong));
        assert_refused(&workspace.run("suite s.json"), 2, words);
    }
    workspace.write("s.toml", format!("{SMALL}[[test]]\nname = 'a'\nmatrix.engine-flags.step-ms = [1, 2]"));
    for (flags, words) in [
        ("--select b", "--select \"b\" matches no test of: a"),
        ("--num-iters 2", "no test of this suite takes --num-iters"),
        ("--seed x", "the command line: invalid value 'x'"),
        ("--port 1", "would be the same run as another: left out, since they are for another server"),
    ] {
        assert_refused(&workspace.run(&format!("suite s.toml {flags}")), 2, words);
    }
}

#[test]
fn a_test_wins_over_defaults_and_takes_only_those_that_its_benchmark_has() {
    let workspace = Workspace::new();
    workspace.write("in/prompts.txt", "a prompt");
    let suite = "[defaults]\nengine = 'vllm'\nmodel = 'm'\nmax-concurrency = 2\ngoodput = 'ttft:1 tpot:2'\n\
        engine-flags = ['--dtype', 'half', '--enforce-eager']\nmatrix.request-rate = [1, 2]\n\
        [[test]]\nname = 'a'\nrequest-rate = 5\nmax-concurrency = false\nignore-eos = false\nextra-body.a.b = 1.0\n\
        engine-flags = { enforce-eager = false, sizes = [1, 2], t = 3 }\nengine-env = { X = 'y z' }\n\
        [[test]]\nname = 'b'\nbenchmark = 'throughput'\ndataset-name = 'custom'\ndataset-path = 'prompts.txt'\n\
        [test.matrix.on]\nhere = {}\nthere = { base-url = 'http://127.0.0.1:1' }";
    workspace.write("in/s.toml", suite);
    let folder = workspace.path("").canonicalize().unwrap().display().to_string();
    insta::assert_snapshot!(workspace.run("suite in --dry-run").stdout.replace(&folder, ""));
}

#[test]
fn a_name_stays_true_whichever_layer_or_spelling_wins() {
    let workspace = Workspace::new();
    let run = |keys: &str, flags: &str| {
        let defaults = "engine-flags = ['--max-model-len', '99', '--old', '4']\nengine-env.A = 1";
        workspace.write("s.toml", format!("{SMALL}{defaults}\n[[test]]\nname = 't'\n{keys}"));
        workspace.run(&format!("suite s.toml --dry-run {flags}"))
    };
    for (keys, flags, first, present, absent) in [
        ("matrix.random-input-len = [5, 6]", "", "t_random-input-len_5", "--random-input-len 6", "--input-len"),
        ("", "--random-output-len 7", "t", "--random-output-len 7", "--output-len"),
        ("", "--sonnet-output-len 7", "t", "--output-len 4", "nothing"),
        ("matrix.max-model-len = [70, 80]", "", "t_max-model-len_70", "--max-model-len 80", "99"),
        ("matrix.engine-flags.tp = [1, 2]", "-- --tensor_parallel_size=1", "t_tp_1", "_size 1", "--tp"),
        ("matrix.engine-env.B = [1, 2]", "--engine-env B=3", "t_B_3", "A=1 B=3", "B=2"),
        ("matrix.engine-env = ['A_KEY=pw1', 'A_KEY=pw2']", "", "t_engine-env_1", "A_KEY=***", "pw"),
        ("matrix.'extra-body.api_key' = ['pw1', 'pw2']", "", "t_extra-body.api_key_1", "***", "pw"),
        ("matrix.max-concurrency = [inf]", "--without old", "t_concurrency_inf", "-len 99\n", "--max-concurrency"),
        ("engine-flags = '--a 1 --b 2'", "--without a", "t", "--b 2", "--a 1"),
        ("'extra-body.a' = 1", r#"--extra-body {"b":2}"#, "t", r#"{"b":2}"#, r#""a""#),
        ("engine-flags.'c.mode' = 3", "-- --c {}", "t", "--c ", "c.mode"),
        ("engine-flags = false\nengine-env = false", "", "t", "{port}\n", "A="),
    ] {
        let ran = run(keys, flags);
        assert_eq!(names(&ran)[0], format!("{first}.json"));
        assert!(ran.stdout.contains(present), "{keys}");
        assert!(!ran.stdout.contains(absent), "{keys}");
    }
    assert_refused(&run("matrix.random-input-len = [5, 6]", "--input-len 9"), 2, "would be the same run");
    let variants = "matrix.size = { small = { seed = 1, model = 'a' } }\n[[test]]\nname = 'other'";
    assert_refused(&run(variants, "--model b"), 2, "would replace --model in a variant that names t_size_small");
    assert_eq!(names(&run(variants, "--model b --select other")), ["other.json"]);
    workspace.write("s.toml", format!("{SMALL}slo = 'mean_latency_ms < 5ms'\n[[test]]\nname = 't'"));
    assert_refused(&workspace.run("suite s.toml"), 2, "s.toml:6: no test of this suite measures");
}

#[test]
fn the_examples_are_sound_and_the_schema_file_is_current() {
    let workspace = Workspace::new();
    let root = env!("CARGO_MANIFEST_DIR");
    let run = |words: &[&str]| workspace.finish(workspace.start("suite", words));
    for (name, count) in [("llama-smoke", 4), ("vllm-nightly", 16), ("lora-cost", 9)] {
        assert_eq!(names(&run(&["--dry-run", &format!("{root}/examples/{name}.toml")])).len(), count);
    }
    let file = std::fs::read_to_string(format!("{root}/docs/suite.schema.json")).unwrap();
    assert!(run(&["--schema"]).stdout == file, "write it again with `tokpace suite --schema`");
}
