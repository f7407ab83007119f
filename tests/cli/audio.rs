//! Transcription, speech, and audio and video in chat.

use crate::bad_input::assert_refused;
use crate::support::Workspace;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

const TRANSCRIBE: &str = "--backend openai-audio --dataset-name custom_audio --dataset-path";

/// Silence, at 8,000 samples of one byte a second.
fn wav(seconds: u32) -> Vec<u8> {
    let bytes = 8000 * seconds;
    let numbers = |all: &[u32]| Vec::from_iter(all.iter().flat_map(|number| number.to_le_bytes()));
    let format = numbers(&[16, 0x1_0001, 8000, 8000, 0x8_0001]);
    [
        &b"RIFF"[..],
        &numbers(&[36 + bytes]),
        b"WAVEfmt ",
        &format,
        b"data",
        &numbers(&[bytes]),
        &vec![128; bytes as usize],
    ]
    .concat()
}

fn with_clips() -> Workspace {
    let workspace = Workspace::new();
    for (name, seconds) in [("a.wav", 1), ("b.WAV", 2), ("deeper/c.wav", 6)] {
        workspace.write(&format!("clips/{name}"), wav(seconds));
    }
    workspace.write("clips/notes.txt", "no audio");
    workspace
}

fn figure(result: &Value, key: &str) -> f64 {
    result[key].as_f64().unwrap_or_else(|| panic!("there is no {key}"))
}

#[test]
fn a_transcription_has_both_real_time_factors_streamed_or_whole() {
    let workspace = with_clips();
    let (_sim, url) = workspace.sim("");
    for flags in ["", "--disable-stream", "--endpoint /v1/audio/translations --num-warmups 1"] {
        let ran = workspace.serve(&url, &format!("{TRANSCRIBE} clips --num-prompts all {flags}"));
        assert_eq!((ran.outcome(), figure(&ran.result, "total_audio_s")), ((0, 3, 0), 9.0), "{flags}");
        let of_run = 9.0 / figure(&ran.result, "duration");
        assert_eq!(["rtfx", "audio_throughput"].map(|key| figure(&ran.result, key)), [of_run; 2]);
        if flags.is_empty() {
            assert_eq!((ran.lasting_codes(), &ran.result["total_output_tokens"]), (vec![], &json!(27)));
        }
    }
    let one = workspace.serve(&url, &format!("{TRANSCRIBE} clips/b.WAV --num-prompts 1"));
    let e2el_s = one.result["latencies"][0].as_f64().unwrap();
    assert!((figure(&one.result, "median_request_rtfx") * e2el_s - 2.0).abs() < 1e-6);
}

#[test]
fn a_clip_that_comes_from_the_servers_cache_is_a_doubt() {
    let workspace = with_clips();
    let (_sim, url) = workspace.sim("");
    for flags in ["", "--disable-stream"] {
        let ran =
            workspace.serve(&url, &format!("{TRANSCRIBE} clips/deeper --num-prompts 3 --max-concurrency 1 {flags}"));
        assert!(ran.codes().contains(&"cache_hits"), "{flags}");
    }
}

#[test]
fn rows_name_their_audio_in_any_usual_way_and_lengths_filter_them() {
    let workspace = with_clips();
    let data = BASE64_STANDARD.encode(wav(2));
    for (name, content) in [
        ("clips/rows.jsonl", r#"{"prompt": "Write it down.", "audio": "b.WAV"}"#.to_owned()),
        ("clips/rows.csv", "Audio_Path;Text\nb.WAV;hello\n".into()),
        ("rows.json", json!([{"audio": {"bytes": data, "path": "gone.wav"}}]).to_string()),
        ("url.jsonl", json!({"audio": format!("data:audio/wav;base64,{data}")}).to_string()),
    ] {
        workspace.write(name, content);
        let fields = json!({"model": "m", "stream": "true", "language": "en", "stream_include_usage": "true",
            "max_completion_tokens": "256", "file": "(16044 bytes)"});
        assert_eq!(
            workspace.plan(&format!("{TRANSCRIBE} {name} --num-prompts 1")).planned("/body"),
            [fields],
            "{name}"
        );
    }
    let chat = workspace.plan(&format!("{TRANSCRIBE} clips/rows.jsonl --num-prompts 1 --backend openai-chat"));
    let parts = json!([{"type": "text", "text": "Write it down."}, {"type": "input_audio", "input_audio": {"format": "wav", "data": data}}]);
    assert_eq!(chat.planned("/body/messages/0/content"), [parts]);
    let mut piped = wav(2);
    piped[40..44].fill(0xff);
    workspace.write("piped.wav", piped);
    let short = "--num-prompts 1 --asr-max-audio-len-sec 2";
    assert_eq!(workspace.plan(&format!("{TRANSCRIBE} piped.wav {short} --tag t")).planned("/output_tokens"), [256]);
    let middle = "--num-prompts all --asr-min-audio-len-sec 1.5 --asr-max-audio-len-sec 5";
    assert_eq!(workspace.plan(&format!("{TRANSCRIBE} clips {middle}")).planned("/body/file"), ["(16044 bytes)"]);
    let hub_copy =
        "--dataset-name hf --dataset-path rows.json --hf-name openslr/librispeech_asr --backend openai-audio";
    assert_eq!(workspace.plan(&format!("{hub_copy} --num-prompts 1")).planned("/body/file"), ["(16044 bytes)"]);
}

#[test]
fn audio_that_cannot_be_sent_is_refused_with_its_row() {
    let workspace = with_clips();
    for (row, flags, words) in [
        (json!({"audio": "clips/notes.txt"}), "", "line 1: \"clips/notes.txt\" is not WAV"),
        (json!({"audio": "http://127.0.0.1:0/a.wav"}), "", "must be a file here"),
        (json!({"audio": ["clips/a.wav", "clips/b.WAV"]}), "", "one clip"),
        (json!({"prompt": "a", "sound": "clips/a.wav"}), "", "--audio-column"),
        (json!({"audio": "clips/a.wav"}), "--backend anthropic --dataset-name custom", "needs --backend openai-chat"),
        (json!({"audio": "clips/a.wav"}), "--goodput playback_gap:5", "only for streamed speech"),
    ] {
        workspace.write("rows.jsonl", row.to_string());
        assert_refused(&workspace.plan(&format!("{TRANSCRIBE} rows.jsonl {flags}")), 2, words);
    }
}

#[test]
fn made_up_clips_and_videos_all_differ_and_keep_their_limits() {
    let workspace = Workspace::new();
    let noise = "--dataset-name random-audio --audio-length-mean 0.5 --num-prompts 2";
    assert_eq!(workspace.plan(noise).planned("/body/file"), ["(16044 bytes)"; 2]);
    let clips = workspace
        .plan(&format!("{noise} --backend openai-chat"))
        .planned("/body/messages/0/content/1/input_audio/data");
    assert!(clips[0].is_string());
    assert_ne!(clips[0], clips[1]);

    let mixed = "--dataset-name random-mm --random-mm-bucket-config {(32,48,5):99,(8,8,1):1} --random-mm-base-items-per-request 2";
    let ran = workspace.plan(&format!("{mixed} --num-prompts 2"));
    assert_eq!(ran.planned("/body/messages/0/content/2/type"), ["image_url"; 2]);
    let urls = ran.planned("/body/messages/0/content/1/video_url/url");
    assert_ne!(urls[0], urls[1]);
    let video =
        BASE64_STANDARD.decode(urls[0].as_str().unwrap().strip_prefix("data:video/mp4;base64,").unwrap()).unwrap();
    assert_eq!(video.windows(4).filter(|bytes| bytes == b"JFIF").count(), 5);

    workspace.write("clip.mp4", &video);
    workspace.write("rows.jsonl", r#"{"prompt": "What moves?", "video": "clip.mp4"}"#);
    let from_file =
        workspace.plan("--dataset-name custom --dataset-path rows.jsonl --backend openai-chat --num-prompts 1");
    assert_eq!(from_file.planned("/body/messages/0/content/1/video_url/url"), urls[..1]);
    let (_sim, url) = workspace.sim("");
    let sent = workspace.serve(&url, &format!("{mixed} --num-warmups 1"));
    assert_eq!((sent.lasting_codes(), sent.ours("/metrics/videos")), (vec![], &json!(6)));
}

#[test]
fn speech_that_comes_slower_than_it_plays_has_gaps_and_misses_its_limit() {
    let workspace = Workspace::new();
    let flags = "--backend openai-audio-speech --random-input-len 1 --num-prompts 2";
    // Each step makes 80 ms of audio.
    let (_sim, url) = workspace.sim("--step-ms 400");
    let slow = workspace.serve(&url, &format!("{flags} --goodput playback_gap:100"));
    assert_eq!((slow.outcome(), slow.lasting_codes()), ((0, 2, 0), vec![]));
    assert_eq!(
        ["total_audio_s", "gapless_share", "request_goodput"].map(|key| figure(&slow.result, key)),
        [0.64, 0.0, 0.0]
    );
    assert!(figure(&slow.result, "median_request_rtfx") < 1.0);

    let (_sim, url) = workspace.sim("--fault buffer");
    let at_once = workspace.serve(&url, &format!("{flags} --goodput playback_gap:100"));
    assert_eq!((figure(&at_once.result, "gapless_share"), at_once.ours("/metrics/good_requests")), (1.0, &json!(2)));
    let whole = workspace.serve(&url, &format!("{flags} --disable-stream"));
    assert_eq!((figure(&whole.result, "total_audio_s"), &whole.result["gapless_share"]), (0.64, &Value::Null));
    let (_sim, url) = workspace.sim("--fault disconnect");
    assert_eq!(workspace.serve(&url, flags).outcome(), (1, 0, 2));
}

#[test]
fn audio_has_capacities_assertions_and_a_history() {
    let workspace = Workspace::new();
    let (_sim, url) = workspace.sim("");
    let suite = format!(
        r#"[defaults]
        base-url = "{url}"
        [[test]]
        name = "listening"
        dataset-name = "random-audio"
        audio-length-mean = 1
        num-prompts = 4
        slo = ["audio_throughput > 0.01", "p99_time_per_audio_s_ms < 100000"]
        [[test]]
        name = "speaking"
        backend = "openai-audio-speech"
        input-len = 2
        num-prompts = 4
        slo = ["gapless_share >= 0"]"#
    );
    workspace.write("suite.toml", suite);
    assert_eq!(workspace.run("suite suite.toml --result-dir out").exit, Some(0));
    assert_eq!(workspace.run("history add out --db h.db --commit abc1234 --date 2026-04-01").exit, Some(0));
    assert!(workspace.run("history show --db h.db --metric audio_throughput").stdout.contains("listening"));

    let search = "--vary concurrency --max-load 2 --dataset-name random-audio --audio-length-mean 0.4 --attainment 50%";
    let found = workspace.run(&format!(
        "capacity --base-url {url} {search} --goodput time_per_audio_s:100000 --result-filename result.json"
    ));
    assert_eq!(found.ours("/capacity/load"), 2.0);
}
