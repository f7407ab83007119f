//! The example manifest on a real API server and Job controller. With no container runtime, the test runs the pods.

use crate::servers::{Server, free_port, installed, take_turn};
use crate::support::{Ran, Workspace, wait_for};
use serde_json::{Value, json};

const MANIFEST: &str = include_str!("../../examples/kubernetes.yaml");

fn start(workspace: &Workspace, name: &str, flags: &str, port: u16) -> Server {
    let mut command = workspace.command(installed(&format!("kubernetes/bin/{name}")));
    Server::start(workspace, command.args(flags.split_whitespace()), port)
}

fn kubectl(workspace: &Workspace, line: &str) -> Ran {
    let mut command = workspace.command(installed("kubernetes/bin/kubectl"));
    workspace.finish(workspace.spawn(command.args(["--kubeconfig", "config"]).args(line.split(' '))))
}

fn control_plane(workspace: &Workspace) -> [Server; 3] {
    let [store, peers, api, controllers] = [(); 4].map(|()| free_port());
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    workspace.write("cert.pem", identity.cert.pem());
    workspace.write("key.pem", identity.signing_key.serialize_pem());
    workspace.write("tokens.csv", "test,admin,1,system:masters\n");
    let config = json!({
        "clusters": [{"name": "c", "cluster": {"server": format!("https://127.0.0.1:{api}"), "certificate-authority": "cert.pem"}}],
        "users": [{"name": "u", "user": {"token": "test"}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    });
    workspace.write("config", config.to_string());
    let [url, peer] = [store, peers].map(|port| format!("http://127.0.0.1:{port}"));
    let flags = format!(
        "--listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls {peer}
         --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
    );
    let etcd = start(workspace, "etcd", &flags, store);
    let tls = "--bind-address 127.0.0.1 --tls-cert-file cert.pem --tls-private-key-file key.pem --secure-port";
    let flags = format!(
        "{tls} {api} --etcd-servers {url} --token-auth-file tokens.csv --service-account-key-file cert.pem
         --service-account-signing-key-file key.pem --service-account-issuer https://127.0.0.1
         --advertise-address 127.0.0.1 --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24"
    );
    let api_server = start(workspace, "kube-apiserver", &flags, api);
    wait_for("the API server", || kubectl(workspace, "get namespace default").exit == Some(0));
    let flags =
        format!("{tls} {controllers} --kubeconfig config --controllers job,serviceaccount --leader-elect=false");
    [start(workspace, "kube-controller-manager", &flags, controllers), api_server, etcd]
}

fn pods(workspace: &Workspace, job: &str, count: usize) -> Vec<Value> {
    let mut found = Vec::new();
    wait_for("the pods", || {
        let listed = kubectl(workspace, &format!("get pods -o json -l batch.kubernetes.io/job-name={job}")).stdout;
        found = serde_json::from_str::<Value>(&listed).unwrap()["items"].as_array().unwrap().clone();
        found.len() >= count
    });
    assert_eq!(found.len(), count);
    found
}

/// With its volume and its server on this machine.
fn arguments(pod: &Value, workspace: &Workspace, url: &str) -> String {
    let words = pod["spec"]["containers"][0]["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    let line = Vec::from_iter(words).join(" ").replace("http://vllm:8000", url);
    line.replace("/results", workspace.path("volume").to_str().unwrap())
}

#[test]
fn the_manifest_is_accepted_and_its_pods_make_one_run() {
    let _turn = take_turn();
    let workspace = Workspace::new();
    let _plane = control_plane(&workspace);
    let (_sim, url) = workspace.sim("");
    workspace.write("wrong.yaml", MANIFEST.replace("completionMode", "completionMood"));
    assert!(kubectl(&workspace, "apply --dry-run=server -f wrong.yaml").stderr.contains("unknown field"));
    workspace.write("right.yaml", MANIFEST);
    let applied = kubectl(&workspace, "apply --validate=strict --warnings-as-errors -f right.yaml");
    assert_eq!((applied.exit, applied.stdout.matches("created").count()), (Some(0), 3));

    let start_pod = |pod: &Value| {
        let variable = &pod["spec"]["containers"][0]["env"][0];
        let label = variable["valueFrom"]["fieldRef"]["fieldPath"].as_str().unwrap().split('\'').nth(1).unwrap();
        let index = pod["metadata"]["labels"][label].as_str().unwrap();
        let machine = Workspace::new().with(variable["name"].as_str().unwrap(), index);
        let smaller = "--max-concurrency 4 --num-prompts 8 --input-len 16 --output-len 4";
        (machine.start(&format!("{} {smaller}", arguments(pod, &workspace, &url)), &[]), machine)
    };
    let ranks = Vec::from_iter(pods(&workspace, "tokpace", 4).iter().map(start_pod));
    assert!(ranks.into_iter().all(|(process, machine)| machine.finish(process).exit == Some(0)));
    assert_eq!(kubectl(&workspace, r#"patch job/tokpace-merge -p {"spec":{"suspend":false}}"#).exit, Some(0));
    assert_eq!(workspace.run(&arguments(&pods(&workspace, "tokpace-merge", 1)[0], &workspace, &url)).exit, Some(0));
    let result = workspace.json("volume/run-1/result.json");
    assert_eq!(json!([result["completed"], result["tokpace"]["ranks"][3]["requests"]]), json!([8, 2]));
}
