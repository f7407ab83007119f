//! Hardware figures and clean devices, with stand-ins for the vendors' tools.

use crate::mock::Mock;
use crate::support::{PROGRAM, Ran, Workspace, wait_for};
use serde_json::{Value, json};

const MIB: u64 = 1 << 20;
/// Long enough for samples within it, also on a busy machine.
const LOAD: &str = "--duration 2 --max-concurrency 2 --input-len 8 --output-len 8 --sample-interval 0.1";
const SAVE: &str = "--save-result --result-filename result.json";
const ENGINE: &str = r#"echo $$ >engine; exec "$TOKPACE" sim --port {port}"#;

/// Sets `$pid`, `$used` and `$busy` for the second device. With a file `leak`, its memory outlasts the engine.
const STATE: &str = r#"
pid=$(cat engine 2>/dev/null) used=2900 busy=0
if [ -n "$pid" ] && { [ -e "/proc/$pid" ] || [ -e leak ]; }; then used=14700 busy=80; else pid=; fi
[ -z "$pid" ] || pid=${HOST_PID:-$pid}"#;

const NPU_SMI: &str = r#"cat <<TABLE
| NPU   Name   | Health       | Power(W)   Temp(C)           Hugepages-Usage(page)|
| Chip         | Bus-Id       | AICore(%)  Memory-Usage(MB)  HBM-Usage(MB)        |
| 4     910B4  | OK           | 90.0       40                0    / 0             |
| 0            | 0000:C1:00.0 | 0          0    / 0          3300 / 32768         |
| 5     910B4  | OK           | 250.0      40                0    / 0             |
| 0            | 0000:C2:00.0 | $busy      0    / 0          $used/ 32768         |
| NPU     Chip | Process id   | Process name     | Process memory(MB)             |
| No running processes found in NPU 4                                             |
${pid:+| 5       0    | $pid | VLLMEngineCore | 11800 |}
${STRANGER:+| 5       0    | $STRANGER | train.py | 500 |}
TABLE"#;

const NVIDIA_SMI: &str = r#"case $1 in
--query-gpu=*) printf '0, NVIDIA L40S, 46068, 3, 0, 30.1, GPU-a, 570.1\n1, NVIDIA L40S, 46068, %s, %s, 250.00, GPU-b, 570.1\n' $used $busy ;;
*) echo "${pid:+GPU-b, $pid, python, 11800}" ;;
esac"#;

const AMD_SMI: &str = r#"gpu() {
  printf '{"gpu": %s, "usage": {"gfx_activity": {"value": %s, "unit": "%%"}}, "power": {"socket_power": {"value": 250, "unit": "W"}},' $1 $2
  printf '"mem_usage": {"total_vram": {"value": 196592, "unit": "MB"}, "used_vram": {"value": %s, "unit": "MB"}}}' $3
}
case $1 in
static) echo "        MARKET_NAME: Instinct MI300X" ;;
metric) echo "{\"gpu_data\": [$(gpu 0 0 280), $(gpu 1 $busy $used)]}" ;;
process) printf '[{"gpu": 1, "process_list": [{"process_info": {"name": "python", "pid": %s, "memory_usage": "N/A"}}]}]' "${pid:-null}" ;;
esac"#;

/// The stand-in for NVML is always there, so that a real one is never read.
fn machine(tools: &[(&str, &str)]) -> Workspace {
    let workspace = Workspace::new().with_scripts();
    workspace.compile("nvml.c", "-shared -fPIC", "libnvidia-ml.so.1");
    ["nvidia-smi", "npu-smi", "amd-smi"].iter().for_each(|name| workspace.script(name, "echo no driver; exit 9"));
    tools.iter().for_each(|(name, body)| workspace.script(name, &format!("{STATE}\n{body}")));
    let folder = workspace.path("").display().to_string();
    let workspace = workspace.with("CUDA_VISIBLE_DEVICES", "0,1").with("ASCEND_RT_VISIBLE_DEVICES", "0,1");
    let workspace = workspace.with("LD_LIBRARY_PATH", &folder);
    if tools.is_empty() { workspace } else { workspace.with("NVML_OFF", "1") }
}

fn launch(workspace: &Workspace, flags: &str) -> Ran {
    workspace.finish(workspace.start(&format!("serve {LOAD} {SAVE} {flags}"), &["--launch", ENGINE]))
}

fn of_devices(ran: &Ran, key: &str) -> Value {
    ran.ours("/hardware/devices").as_array().unwrap().iter().map(|device| device[key].clone()).collect()
}

#[track_caller]
fn assert_figures(ran: &Ran, name: &str, peak_mib: u64, percent: f64, watts: f64) {
    assert_eq!((ran.exit, ran.lasting_codes()), (Some(0), vec![]));
    assert_eq!(
        [ran.ours("/hardware/accelerators"), ran.ours("/hardware/peak_memory_bytes")],
        [&json!(name), &json!(peak_mib * MIB)]
    );
    let per_token = watts / ran.result["output_throughput"].as_f64().unwrap();
    for (key, expected) in
        [("utilisation_percent", percent), ("mean_power_watts", watts), ("joules_per_output_token", per_token)]
    {
        let figure = ran.ours(&format!("/hardware/{key}")).as_f64().unwrap();
        // A counter is read a moment after its clock.
        assert!((figure / expected - 1.0).abs() < 0.05, "{key} is {figure}, not {expected}");
    }
}

#[test]
fn each_vendors_figures_are_of_the_device_that_the_engine_uses() {
    for (tool, name) in [
        (("npu-smi", NPU_SMI), "1 x 910B4"),
        (("nvidia-smi", NVIDIA_SMI), "1 x NVIDIA L40S"),
        (("amd-smi", AMD_SMI), "1 x Instinct MI300X"),
    ] {
        let ran = launch(&machine(&[tool]), "");
        assert_figures(&ran, name, 14700, 80.0, 250.0);
        assert_eq!(
            (of_devices(&ran, "used_by_server"), &of_devices(&ran, "memory_before_launch_bytes")[1]),
            (json!([null, "process"]), &json!(2900 * MIB))
        );
        assert!(ran.stderr.contains("no driver; its devices are left out"));
        assert!(ran.stdout.contains("Joules for each"));
    }
}

#[test]
fn nvml_gives_energy_and_utilisation_from_its_own_accounts_and_hidden_devices_are_left_out() {
    let ran = launch(&machine(&[]).with("CUDA_VISIBLE_DEVICES", "GPU-1"), "");
    assert_figures(&ran, "1 x NVIDIA L40S", 9000, 60.0, 200.0);
    assert_eq!([of_devices(&ran, "id"), of_devices(&ran, "driver")], [json!(["1"]), json!(["570.1"])]);
}

#[test]
fn memory_that_a_numa_gpu_goes_on_counting_is_no_leak() {
    let ran = launch(&machine(&[]).with("NVML_NUMA", "1"), "--cleanup-timeout 1");
    assert_figures(&ran, "1 x NVIDIA L40S", 9000, 60.0, 200.0);
}

#[test]
fn in_a_container_the_rise_in_memory_shows_the_device_and_a_stranger_on_it_is_named() {
    let workspace = machine(&[("npu-smi", NPU_SMI)]).with("HOST_PID", "4999998");
    assert_eq!(of_devices(&launch(&workspace, ""), "used_by_server"), json!([null, "memory_rose"]));
    let ran = launch(&workspace.with("STRANGER", "4999999"), "");
    assert_eq!((ran.exit, ran.lasting_codes()), (Some(0), vec!["shared_device"]));
    assert!(ran.stdout.contains("NPU 5 (910B4) was shared with train.py (pid 4999999, 500 MiB)\n"));
}

#[test]
fn a_device_that_another_job_takes_or_that_the_command_hides_is_not_the_engines() {
    let taken = machine(&[("npu-smi", NPU_SMI)]).with("HOST_PID", &std::process::id().to_string());
    let ran = launch(&taken, "");
    assert_eq!(
        [&of_devices(&ran, "used_by_server"), ran.ours("/hardware/energy_joules")],
        [&json!([null, null]), &json!(null)]
    );

    let hidden = taken.with("HOST_PID", "4999998");
    hidden.write("leak", "");
    let command = format!("export ASCEND_RT_VISIBLE_DEVICES=0; {ENGINE}");
    std::fs::remove_file(hidden.path("engine")).unwrap();
    let ran = hidden.finish(hidden.start(&format!("serve {LOAD} {SAVE}"), &["--launch", &command]));
    assert_eq!((ran.exit, of_devices(&ran, "id")), (Some(0), json!(["4"])));
}

#[test]
fn a_leak_with_no_holder_still_counts_while_it_drains() {
    let workspace = machine(&[("nvidia-smi", r#"echo "0, L40S, 46068, $(cat used 2>/dev/null || echo 3)""#)]);
    let leaking = format!("echo 40000 >used; {ENGINE}");
    let ran = workspace.finish(workspace.start(
        "latency --num-iters 1 --num-iters-warmup 0 --output-len 1 --cleanup-timeout 0",
        &["--launch", &leaking],
    ));
    assert!(ran.exit == Some(1));
    assert!(ran.stderr.contains("held by no process that its tool shows"));
    workspace.write("used", "39000");
    assert!(launch(&workspace, "--cleanup-timeout 0").stderr.contains("not measuring on a dirty device"));
}

#[test]
fn memory_that_stays_is_named_and_nothing_is_measured_on_it_until_it_is_free() {
    let workspace = machine(&[("npu-smi", NPU_SMI)]).with("HOST_PID", "4999998");
    workspace.write("leak", "");
    let held =
        "NPU 5 (910B4) has 14700 MiB in use, against 2900 MiB before the launch, held by VLLMEngineCore (pid 4999998";
    let first = launch(&workspace, "--cleanup-timeout 0.2");
    assert!(first.exit == Some(1));
    assert!(first.stderr.contains(held));
    assert!(first.outcome().1 > 0);
    let second = launch(&workspace, "--cleanup-timeout 0.2");
    assert!(second.exit == Some(1));
    assert!(second.stderr.contains(held));
    assert!(!second.stderr.contains("Starting"));

    let third = workspace.start(&format!("serve {LOAD} {SAVE} --cleanup-timeout 1h"), &["--launch", ENGINE]);
    wait_for("the wait", || workspace.read("stderr").contains("an earlier test left"));
    std::fs::remove_file(workspace.path("leak")).unwrap();
    let third = workspace.finish(third);
    assert_eq!((third.exit, &of_devices(&third, "memory_before_launch_bytes")[1]), (Some(0), &json!(2900 * MIB)));
}

#[test]
fn this_machine_is_never_passed_off_as_that_of_a_server_which_may_be_elsewhere() {
    let workspace = machine(&[("npu-smi", NPU_SMI)]);
    let tunnel = Mock::healthy();
    assert!(workspace.serve(&tunnel.url, "").ours("/hardware").is_null());

    let (sim, url) = workspace.sim("");
    workspace.write("engine", sim.0.id().to_string());
    assert_figures(&workspace.run(&format!("serve --base-url {url} {LOAD} {SAVE}")), "1 x 910B4", 14700, 80.0, 250.0);
    assert!(workspace.serve(&url, "--hardware none").ours("/hardware").is_null());
    let said_so = workspace.with("HOST_PID", "4999998").serve(&tunnel.url, "--hardware local");
    assert_eq!(
        (of_devices(&said_so, "used_by_server"), said_so.ours("/hardware/processes")),
        (json!([null, "activity"]), &json!(null))
    );
}

#[test]
fn on_a_cpu_the_peak_is_of_the_whole_tree_and_of_that_test_alone() {
    let workspace = Workspace::new().with_scripts();
    let hog = "(setsid dd if=/dev/zero bs=200M count=1 iflag=fullblock | { head -c 1 >full; sleep 1000; } &); \
               until [ -s full ]; do sleep 0.01; done";
    let peak = |command: &str| {
        let client = workspace.start(&format!("serve --num-prompts 2 --output-len 2 {SAVE}"), &["--launch", command]);
        let ran = workspace.finish(client);
        assert!(ran.ours("/hardware/accelerators").is_null());
        assert!(ran.ours("/hardware/joules_per_token").is_null());
        ran.ours("/hardware/peak_memory_bytes").as_u64().unwrap() / MIB
    };
    let sim = format!("{PROGRAM} sim --port {{port}}");
    let with_hog = peak(&format!("{hog}; {sim}"));
    let alone = peak(&sim);
    assert!((200..300).contains(&with_hog), "{with_hog} {alone}");
    assert!((1..100).contains(&alone), "{with_hog} {alone}");
}

#[test]
fn a_suite_skips_what_needs_more_devices_and_measures_nothing_on_one_left_dirty() {
    let workspace = machine(&[("nvidia-smi", NVIDIA_SMI)]);
    workspace.script("vllm", r#"echo $$ >engine; exec "$TOKPACE" sim --model m --port "$6""#);
    let tests = "[defaults]\nengine = 'vllm'\nmodel = 'm'\nnum-prompts = 1\noutput-len = 1\ncleanup-timeout = 0.1\n\
                 [[test]]\nname = 'tp'\nmatrix.engine-flags.tensor-parallel-size = [2, 4]\n\
                 [[test]]\nname = 'hidden'\ndevices = 2\nengine-env.CUDA_VISIBLE_DEVICES = 1\n\
                 [[test]]\nname = 'next'";
    workspace.write("s.toml", tests);
    let ran = workspace.run("suite s.toml");
    assert!(
        ran.stdout.contains("skipped: tp_tensor-parallel-size_4\n  it needs 4 devices, and this machine has only 2")
    );
    assert!(ran.exit == Some(0));
    assert!(ran.stdout.contains("skipped: hidden\n  it needs 2 devices, and this machine has only 1"));
    assert!(workspace.read("results/benchmark_results.md").contains("| 1 x NVIDIA L40S, "));
    assert!(!workspace.run("suite s.toml --dry-run --devices 4").stdout.contains("skipped"));

    std::fs::remove_file(workspace.path("engine")).unwrap();
    workspace.write("leak", "");
    let ran = workspace.run("suite s.toml");
    assert!(ran.exit == Some(1));
    assert!(ran.stdout.contains("failed: the suite\n  the engine has stopped, but GPU 1"));
    assert!(workspace.read("results/failed/next.txt").contains("not measuring on a dirty device"));
}
