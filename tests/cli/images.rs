//! Images: of noise, and from a user's files.

use crate::bad_input::assert_refused;
use crate::support::Workspace;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use std::collections::HashSet;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::{bytestream::ZCursor, options::DecoderOptions};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n1";
const PNG_URL: &str = "data:image/png;base64,iVBORw0KGgox";

#[test]
fn noise_images_are_proper_jpegs_of_the_sizes_asked_for_and_all_differ() {
    let sizes = r#"{(8,20,1):1,"(250,410,1)":1,(64,64,1):0}"#;
    let flags = "--dataset-name random-mm --num-prompts 20 --random-mm-base-items-per-request 2 --random-mm-num-mm-items-range-ratio 1";
    let ran = Workspace::new()
        .plan(&format!("{flags} --random-mm-limit-mm-per-prompt.image 3 --random-mm-bucket-config {sizes}"));
    let mut counts = HashSet::new();
    let mut sizes = HashSet::new();
    let mut pictures = HashSet::new();
    for content in ran.planned("/body/messages/0/content") {
        let images = &content.as_array().unwrap()[1..];
        counts.insert(images.len());
        for image in images {
            let url = image["image_url"]["url"].as_str().unwrap();
            let jpeg = BASE64_STANDARD.decode(url.strip_prefix("data:image/jpeg;base64,").unwrap()).unwrap();
            let mut decoder =
                JpegDecoder::new_with_options(ZCursor::new(jpeg), DecoderOptions::default().set_strict_mode(true));
            let pixels = decoder.decode().unwrap();
            let last_row = &pixels[pixels.len() - 60..];
            assert!(last_row.iter().max().unwrap() - last_row.iter().min().unwrap() > 50, "the end is not noise");
            assert!(pictures.insert(pixels));
            sizes.insert(decoder.dimensions().unwrap());
        }
    }
    assert_eq!((counts, sizes), (HashSet::from([0, 1, 2, 3]), HashSet::from([(20, 8), (410, 250)])));
}

#[test]
fn image_tokens_come_from_the_server_and_are_never_guessed() {
    let workspace = Workspace::new();
    let flags = "--dataset-name random-mm --random-mm-bucket-config {(32,32,1):1} --num-warmups 1";
    let (_sim, url) = workspace.sim("");
    let ran = workspace.serve(&url, flags);
    assert_eq!(
        (ran.lasting_codes(), &ran.result["input_lens"][0], ran.ours("/metrics/images")),
        (vec![], &json!(32 + 4 + 64), &json!(6))
    );
    let (_sim, url) = workspace.sim("--fault no-usage");
    assert_eq!(workspace.serve(&url, flags).result["total_input_tokens"], json!(null));
}

#[test]
fn a_rows_images_are_found_beside_its_file_and_urls_are_left_to_the_server() {
    let workspace = Workspace::new();
    workspace.write("set/pictures/a.PNG", PNG);
    workspace.write("set/notes.png", "not an image");
    let plan = |dataset: &str, row: serde_json::Value, flags: &str| {
        workspace.write("set/rows.jsonl", format!("\n{row}"));
        workspace.plan(&format!(
            "--dataset-name {dataset} --dataset-path set/rows.jsonl --num-prompts 1 --backend openai-chat {flags}"
        ))
    };
    let text = "What is in this one?";
    let file_url = format!("file://{}", workspace.path("set/pictures/a.PNG").display());
    for (dataset, row, flags, url) in [
        ("custom_image", json!({"prompt": text, "image_files": ["pictures/a.PNG"]}), "", PNG_URL),
        (
            "custom_image",
            json!({"content": [{"type": "text", "text": text}, {"type": "image", "image": "pictures\\a.PNG"}]}),
            "",
            PNG_URL,
        ),
        (
            "sharegpt",
            json!({"image": "set/pictures/a.PNG", "conversations": [{"value": text}, {"value": text}]}),
            "",
            PNG_URL,
        ),
        ("custom", json!({"prompt": text, "image": "http://127.0.0.1:0/a.png"}), "", "http://127.0.0.1:0/a.png"),
        ("custom", json!({"prompt": text, "image": file_url}), "", &file_url),
        ("custom", json!({"prompt": text, "image": file_url}), "--custom-ensure-client-side-data", PNG_URL),
    ] {
        let parts = json!([{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": url}}]);
        assert_eq!(plan(dataset, row, flags).planned("/body/messages/0/content"), [parts]);
    }
    for (row, words) in [
        (
            json!({"prompt": text, "image_files": ["gone.png"]}),
            "rows.jsonl, line 2: the image \"gone.png\" is not there",
        ),
        (json!({"prompt": text, "image_files": ["notes.png"]}), "\"notes.png\" is not a JPEG, PNG"),
        (json!({"content": [{"type": "video_url", "video_url": "a.mp4"}]}), "the video \"a.mp4\" is not there"),
    ] {
        assert_refused(&plan("custom_image", row, ""), 2, words);
    }
}
