//! A server's reply, from its bytes to the verdict.

use crate::analysis::{Accounts, Confidence, Summary, Verdict};
use crate::protocol::ReplyDecoder;
use crate::record::{Asked, Dispatch, Nanos, Record, Reply, Run};
use crate::settings::{Api, RunSpec};
use std::sync::LazyLock;

const APIS: [Api; 9] = [
    Api::Completions,
    Api::Chat,
    Api::Responses,
    Api::Anthropic,
    Api::Embeddings,
    Api::Rerank,
    Api::Generate,
    Api::Transcription,
    Api::Speech,
];

/// `choice` picks the API, and the size of the reads.
pub fn stream(choice: usize, bytes: &[u8]) {
    static SETTINGS: LazyLock<RunSpec> = LazyLock::new(|| RunSpec::from_flags("--goodput tpot:1").unwrap());
    let api = APIS[choice % APIS.len()];
    let piece = 1 + choice / APIS.len();
    let asked = Asked { input_tokens: 8, output_tokens: 8, ..Asked::default() };
    let decode = |piece: usize| {
        let mut decoder = ReplyDecoder::new(api, &asked, 1);
        bytes.chunks(piece).zip(1..).for_each(|(part, at)| decoder.feed(part, Nanos::millis(at)));
        decoder.close(Nanos::millis(1 << 30));
        decoder.into_reply()
    };
    let whole = decode(usize::MAX);
    let reply = decode(piece);
    // Audio has an event for each read.
    let events = |reply: &Reply| (api != Api::Speech).then_some(reply.token_times.len());
    let gist = |r: &Reply| (events(r), r.text.clone(), r.usage, r.failure.as_ref().map(|failure| failure.kind));
    assert_eq!(gist(&whole), gist(&reply), "where the bytes were cut changed the reply");
    let dispatch = Dispatch { sent: Some(Nanos::ZERO), ..Dispatch::default() };
    let mut record = Record { asked, dispatch, reply, ..Record::default() };
    Accounts::new(&SETTINGS.request, None).balance(&mut record);
    let run = Run { records: [record.clone(), record].into_iter().collect(), ..Run::default() };
    let summary = Summary::of(&run, &SETTINGS);
    let _ = (Verdict::of(&run, &summary, &SETTINGS), Confidence::of(&run, &summary, None, &SETTINGS));
}
