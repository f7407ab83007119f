//! The text of one play of a session: its requests, with the replies and the router's token so far.

use super::drafts::Drafts;
use super::request::Request;
use super::turns::{DueTurn, Turns};
use crate::error::Result;
use crate::protocol::{CarriedReply, KeptReply};
use crate::record::Reply;
use crate::settings::Api;
use crate::workload::Drafter;
use std::sync::Arc;

pub struct Play {
    pub turns: Turns,
    pub texts: Texts,
    size_in_bytes: usize,
}

pub struct Texts {
    pub drafts: Arc<Drafts>,
    api: Api,
    /// Empty where no prompt holds a reply.
    replies: Vec<KeptReply>,
    /// `None` where a router's token is not to be sent back.
    session_token: Option<Option<Box<str>>>,
}

impl Play {
    /// Its first turns are written now.
    pub fn new(drafter: Drafter, returns_session_token: bool) -> Self {
        let turns = Turns::of(drafter.entry());
        let kept = if drafter.entry().holds_replies { turns.count() } else { 0 };
        let texts = Texts {
            api: drafter.api(),
            drafts: Arc::new(Drafts::new(drafter, turns.followers.clone())),
            replies: std::iter::repeat_with(KeptReply::default).take(kept).collect(),
            session_token: returns_session_token.then_some(None),
        };
        let with_followers = turns.first().flat_map(|turn| [turn].into_iter().chain(turns.followers[turn].clone()));
        // They have most of their text in common.
        let largest = with_followers.map(|turn| texts.drafts.write(turn)).max().unwrap_or_default();
        Self { size_in_bytes: largest + turns.size_in_bytes(), turns, texts }
    }

    /// About how much memory it takes at first.
    pub fn size_in_bytes(&self) -> usize {
        self.size_in_bytes
    }
}

impl Texts {
    pub fn request(&mut self, DueTurn { turn, asked, offset }: DueTurn) -> Result<Request> {
        let token = self.session_token.as_ref().and_then(Option::as_deref);
        let chunks = self.drafts.take(turn)?.assemble(self.api, &mut self.replies, token);
        Ok(Request { offset, asked, api: self.api, choices: 1, chunks })
    }

    pub fn keep(&mut self, turn: usize, reply: &Reply) {
        if let Some(kept) = self.replies.get_mut(turn) {
            *kept = KeptReply::new(CarriedReply::of(reply));
        }
        if let (Some(held), Some(new)) = (&mut self.session_token, &reply.session_token) {
            *held = Some(new.clone());
        }
    }
}
