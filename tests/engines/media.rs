//! Audio, images and video on real vLLM.

use crate::engine::{Engine, assert_audited, assert_valid};
use crate::servers::{Server, free_port, installed, take_turn};
use crate::support::{Ran, Workspace};
use serde_json::json;

fn start(workspace: &Workspace, model: &str, context_tokens: &str, flags: &str) -> Server {
    let port = free_port();
    let mut command = workspace.command(Engine::Vllm.path());
    command.args(["serve", &installed(model), "--host", "127.0.0.1", "--port", &port.to_string()]);
    command.args(flags.split_whitespace()).env("CONTEXT_TOKENS", context_tokens).env("SLOTS", "2");
    Server::spawn(workspace, &mut command, port)
}

fn serve(workspace: &Workspace, server: &Server, flags: &str) -> Ran {
    workspace.serve(&server.url, &format!("--ready-check-timeout-sec 280 --num-prompts 2 {flags}"))
}

#[test]
fn whisper_transcribes_and_smolvlm_sees_images() {
    let _turn = take_turn();
    let workspaces = [Engine::Vllm; 2].map(Engine::workspace);
    let workspace = &workspaces[0];
    let whisper = start(workspace, "whisper", "448", "--max-num-batched-tokens 2048");
    let small =
        r#"--mm-processor-kwargs {"size":{"longest_edge":512}} --limit-mm-per-prompt {"image":1} --skip-mm-profiling"#;
    let vision = start(&workspaces[1], "vision", "2048", small);

    let seen = serve(
        workspace,
        &vision,
        "--dataset-name image --image-resolution 360p --random-range-ratio 1 --warmup-requests 0",
    );
    assert_audited(&seen);
    assert!(seen.result["total_input_vision_tokens"].as_u64() > Some(2 * 64));

    let clips = "--dataset-name random-audio --audio-length-mean 2 --temperature 0";
    let streamed = serve(workspace, &whisper, clips);
    assert_valid(&streamed);
    // Its counter of prompt tokens leaves out the audio, which its usage counts.
    assert_eq!(streamed.ours("/metrics/output_tokens/total"), streamed.ours("/server_metrics/generated_tokens"));
    assert_eq!(streamed.result["total_audio_s"], 4.0);
    assert!(streamed.result["generated_texts"][0].as_str().is_some_and(|text| !text.is_empty()));
    for flags in ["--disable-stream", "--backend openai-audio-translations", "--audio-length-mean 40 --num-prompts 1"] {
        assert_valid(&serve(workspace, &whisper, &format!("{clips} {flags}")));
    }
}

/// SmolVLM takes no video, so vLLM's reader is asked by itself.
#[test]
fn vllm_reads_a_made_up_video_frame_by_frame() {
    let workspace = Engine::Vllm.workspace();
    let flags = "--dataset-name random-mm --random-mm-bucket-config {(240,320,6):1} --random-mm-video-encode-fps 2";
    let url = workspace.plan(&format!("{flags} --num-prompts 1")).planned("/body/messages/0/content/1/video_url/url");
    workspace.write("url", url[0].as_str().unwrap());
    let script = "import base64, json; from vllm.multimodal.video import VideoBackend as reader\n\
                  frames, facts = reader.load_bytes(base64.b64decode(open('url').read().split(',')[1]))\n\
                  json.dump([frames.shape, facts['fps'], len({frame.tobytes() for frame in frames})], open('result.json', 'w'))";
    let mut python = workspace.command(installed("vllm/bin/python"));
    let read = workspace.finish(workspace.spawn(python.args(["-c", script]).env("VLLM_TARGET_DEVICE", "cpu")));
    assert_eq!(read.result, json!([[6, 240, 320, 3], 2.0, 6]));
}
