use crate::servers::{Server, free_port, installed, take_turn};
use crate::support::Workspace;

#[test]
fn nothing_fails_and_the_verdict_names_what_it_ignores() {
    let _turn = take_turn();
    let port = free_port();
    let workspace = Workspace::new().with("OLLAMA_HOST", &format!("127.0.0.1:{port}")).with("OLLAMA_NO_CLOUD", "1");
    let ollama = || workspace.command(installed("ollama/bin/ollama"));
    let server = Server::start(&workspace, ollama().arg("serve"), port);
    // The stop words end one model's replies early.
    let stops = [".", ",", " the", " a", " of", " and"].map(|stop| format!("PARAMETER stop \"{stop}\"\n")).concat();
    for (name, parameters) in [("long", "PARAMETER num_predict 24\n"), ("short", &stops)] {
        workspace.write("Modelfile", format!("FROM {}\n{parameters}", installed("smol.gguf")));
        assert!(ollama().args(["create", name]).output().unwrap().status.success());
    }
    let run = |flags: &str| {
        workspace.serve(&server.url, &format!("--seed 1 --temperature 0 --tokenizer {} {flags}", installed("model")))
    };

    // It says nothing of its cache, and the seed lets prompts recur.
    let chat = run("--model long --backend openai-chat --output-len 1");
    assert_eq!((chat.outcome(), chat.lasting_codes()), ((0, 6, 0), vec!["cache_unknown"]));
    assert_eq!(chat.result["total_output_tokens"], 6);

    let completions = run("--model short --output-len 200");
    assert_eq!(
        (completions.outcome(), completions.lasting_codes()),
        ((0, 6, 0), vec!["input_length", "output_length", "cache_unknown"])
    );
    assert!(completions.stdout.contains("the server ignores ignore_eos"));
    assert!(completions.stdout.contains("as a chat template does"));
    assert_eq!(completions.ours("/metrics/output_counted_by/usage"), 6);

    workspace.write("prompt.txt", "Name a red fruit.");
    let custom = "--model long --dataset-name custom --dataset-path prompt.txt --num-prompts 1 --output-len 1";
    let [templated_by_ollama, chat] = ["", "--backend openai-chat"].map(|flags| run(&format!("{custom} {flags}")));
    assert_eq!(templated_by_ollama.result["input_lens"], chat.result["input_lens"]);
}
