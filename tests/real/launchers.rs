//! Ranks that real launchers start: Slurm with two nodes on loopback, MPICH and Open MPI.

use crate::servers::{Server, WHEN_READY, free_port, llama_cpp, take_turn};
use crate::support::{PROGRAM, Ran, Workspace, wait_for};
use serde_json::{Value, json};
use std::path::Path;

const LOAD: &str = "--num-prompts 9 --max-concurrency 3 --input-len 32 --output-len 8 --rank-timeout 120";

fn run(workspace: &Workspace, line: &str) -> Ran {
    let words = Vec::from_iter(line.split_whitespace());
    workspace.finish(workspace.spawn(workspace.command(words[0]).args(&words[1..])))
}

fn with_tokpace() -> Workspace {
    let path = format!("{}:/usr/bin:/usr/sbin:/bin", Path::new(PROGRAM).parent().unwrap().display());
    Workspace::new().with("PATH", &path)
}

fn requests_by_rank(result: &Value) -> Value {
    result["tokpace"]["ranks"].as_array().unwrap().iter().map(|rank| rank["requests"].clone()).collect()
}

/// Its daemons trust only a key that is made for it.
fn cluster(workspace: &Workspace) -> Vec<Server> {
    let here = workspace.path("").display().to_string();
    let ports = [(); 3].map(|()| free_port());
    let [user, host] = ["id -un", "hostname -s"].map(|line| run(workspace, line).stdout.trim().to_owned());
    let settings = format!(
        "ClusterName=test SlurmctldHost={host}(127.0.0.1) SlurmctldPort={} SlurmUser={user} SlurmdUser={user}
         AuthInfo=socket={here}munge.socket StateSaveLocation={here}state SlurmdSpoolDir={here}spool-%n
         SlurmctldPidFile={here}controller.pid SlurmdPidFile={here}%n.pid ProctrackType=proctrack/linuxproc
         TaskPlugin=task/none MpiDefault=none ReturnToService=2 SlurmdParameters=config_overrides",
        ports[0]
    );
    let node = |n: usize| format!("NodeName=n{n} NodeHostname=n{n} NodeAddr=127.0.0.1 Port={} CPUs=2", ports[n]);
    let lines = settings.split_whitespace().map(String::from).chain([1, 2].map(node));
    let partition = "PartitionName=all Nodes=n1,n2 Default=YES\n".to_owned();
    workspace.write("slurm.conf", Vec::from_iter(lines.chain([partition])).join("\n"));
    assert_eq!(run(workspace, &format!("mungekey --keyfile {here}munge.key")).exit, Some(0));

    let files = ["key-file munge.key", "socket munge.socket", "pid-file munge.pid", "seed-file munge.seed"];
    let files = files.map(|pair| format!("--{}", pair.replace(' ', &format!("={here}"))));
    let munge = Server::spawn(workspace, workspace.command("munged").args(["--foreground", "--force"]).args(files), 0);
    wait_for("munge", || workspace.path("munge.socket").exists());
    let daemons = [("slurmctld", "-D"), ("slurmd", "-D -N n1"), ("slurmd", "-D -N n2")].into_iter().zip(ports);
    let daemons = daemons
        .map(|((name, flags), port)| Server::start(workspace, workspace.command(name).args(flags.split(' ')), port));
    let all = daemons.chain([munge]).collect();
    wait_for("two idle nodes", || run(workspace, "sinfo --noheader --format %D,%T").stdout.trim() == "2,idle");
    all
}

#[test]
fn the_sbatch_example_measures_llama_cpp_from_two_nodes() {
    let _turn = take_turn();
    let workspace = with_tokpace();
    let config = workspace.path("slurm.conf").display().to_string();
    let workspace = workspace.with("SLURM_CONF", &config);
    let engine = llama_cpp(&workspace);
    let daemons = cluster(&workspace);
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/slurm.sbatch");
    let load = format!("--base-url {} {WHEN_READY} {LOAD}", engine.url);
    let job = run(&workspace, &format!("sbatch --wait {example} {load}"));
    assert_eq!(job.exit, Some(0), "{}", workspace.read("slurm-1.out"));
    let result = workspace.json("tokpace-1/result.json");
    let counted = &result["tokpace"]["server_metrics"]["generated_tokens"];
    assert_eq!(json!([result["completed"], result["total_output_tokens"], counted]), json!([9, 72, 72]));
    assert_eq!(requests_by_rank(&result), json!([6, 3]));

    let again = run(&workspace, &format!("srun -N2 tokpace serve --distributed --result-dir tokpace-1 {load}"));
    assert_eq!((again.exit, again.stderr.matches("from an earlier job").count()), (Some(2), 2));
    wait_for("the jobs to end", || run(&workspace, "squeue --noheader").stdout.is_empty());
    drop((engine, daemons));
    wait_for("Slurm's helpers to end", || workspace.processes().is_empty());
}

#[test]
fn mpi_gives_the_ranks_even_within_a_slurm_job() {
    let _turn = take_turn();
    let workspace = with_tokpace().with("SLURM_PROCID", "0").with("SLURM_NTASKS", "1");
    let (_sim, url) = workspace.sim("");
    for (name, launcher) in [
        ("mpich", "mpirun.mpich -launcher fork -hosts 127.0.0.1"),
        ("open", "mpirun.openmpi --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo --mca plm isolated"),
    ] {
        let line = format!("{launcher} -n 3 tokpace serve --distributed --result-dir {name} --base-url {url} {LOAD}");
        assert_eq!(run(&workspace, &line).exit, Some(0));
        let ran = workspace.run(&format!("merge {name} --save-result --result-filename result.json"));
        assert_eq!((ran.outcome(), ran.lasting_codes()), ((0, 9, 0), vec![]));
        assert_eq!(requests_by_rank(&ran.result), json!([3, 3, 3]));
    }
}
