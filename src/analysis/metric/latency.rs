//! The times that are measured of each request. Less of each is better.

use super::family::Family;
use super::table::table;
use crate::analysis::distribution::Distribution;
use crate::record::{Nanos, Row};
use crate::settings::{PrintedLatency, SloMetric};
use clap::ValueEnum;

pub(super) struct Definition {
    key: &'static str,
    /// In a row or a sentence.
    name: &'static str,
    /// Of its section on the console.
    title: &'static str,
    prominence: Prominence,
    needs_stream: bool,
    /// The doubts that can move it. Its own family comes first.
    pub families: &'static [Family],
    samples: Samples,
}

/// Every latency is saved in the result, and can be named in an assertion or by `compare --metric`.
#[derive(Clone, Copy, PartialEq)]
enum Prominence {
    /// It is also on the console, in the CSV, the history and each comparison, and gets intervals.
    Main,
    /// It stands for that main one where requests are sent at a set rate.
    FromDue(Latency),
    Further,
}

enum Samples {
    One(fn(Row) -> Option<Nanos>),
    /// Each gap between two of its events.
    Gaps,
}

table! {
    pub enum Latency: Definition {
        Ttft = Definition {
            key: "ttft",
            name: "TTFT",
            title: "Time to First Token",
            prominence: Prominence::Main,
            needs_stream: true,
            families: &[Family::Ttft],
            samples: Samples::One(|request| request.timing().ttft()),
        },
        Tpot = Definition {
            key: "tpot",
            name: "TPOT",
            title: "Time per Output Token (excl. 1st token)",
            prominence: Prominence::Main,
            needs_stream: true,
            families: &[Family::Tpot],
            samples: Samples::One(|request| request.timing().tpot()),
        },
        Itl = Definition {
            key: "itl",
            name: "ITL",
            title: "Inter-token Latency",
            prominence: Prominence::Main,
            needs_stream: true,
            families: &[Family::Itl],
            samples: Samples::Gaps,
        },
        E2el = Definition {
            key: "e2el",
            name: "E2EL",
            title: "End-to-end Latency",
            prominence: Prominence::Main,
            needs_stream: false,
            families: &[Family::E2el],
            samples: Samples::One(|request| request.timing().e2el()),
        },
        ClientQueueTime = Definition {
            key: "client_queue_time",
            name: "Client Queue Time",
            title: "Client-side Queueing",
            prominence: Prominence::Further,
            needs_stream: false,
            families: &[Family::Wait, Family::E2el],
            samples: Samples::One(|request| request.queue_time()),
        },
        E2elIncludingClientQueue = Definition {
            key: "e2el_including_client_queue",
            name: "E2EL incl. Client Queue",
            title: "Queue-inclusive End-to-end Latency",
            prominence: Prominence::Further,
            needs_stream: false,
            families: &[Family::Wait, Family::E2el],
            samples: Samples::One(|request| Some(request.queue_time()? + request.timing().e2el()?)),
        },
        TtftFromDue = Definition {
            key: "ttft_from_due",
            name: "due to first token",
            title: "Due Time to First Token",
            prominence: Prominence::FromDue(Latency::Ttft),
            needs_stream: true,
            families: &[Family::Wait, Family::Ttft],
            samples: Samples::One(|request| Some(request.wait()? + request.timing().ttft()?)),
        },
        E2elFromDue = Definition {
            key: "e2el_from_due",
            name: "due to last token",
            title: "Due Time to Last Token",
            prominence: Prominence::FromDue(Latency::E2el),
            needs_stream: false,
            families: &[Family::Wait, Family::E2el],
            samples: Samples::One(|request| Some(request.wait()? + request.timing().e2el()?)),
        },
        FirstAnswer = Definition {
            key: "first_answer",
            name: "time to answer",
            title: "First Answer Token after Reasoning",
            prominence: Prominence::Further,
            needs_stream: true,
            families: &[Family::Ttft],
            samples: Samples::One(|request| Some(request.first_answer()? - request.sent()?)),
        },
        LongestStall = Definition {
            key: "longest_stall",
            name: "stall",
            title: "Stalls",
            prominence: Prominence::Further,
            needs_stream: true,
            families: &[Family::Itl],
            samples: Samples::One(|request| request.gaps().max()),
        },
        TimePerAudioS = Definition {
            key: "time_per_audio_s",
            name: "time per audio second",
            title: "E2EL for Each Second of Audio",
            prominence: Prominence::Further,
            needs_stream: false,
            families: &[Family::E2el],
            samples: Samples::One(|request| Some(request.timing().e2el()?.times(request.audio()?.as_secs().recip()))),
        },
        TimePerAudioSFromDue = Definition {
            key: "time_per_audio_s_from_due",
            name: "due to end, per audio second",
            title: "From Due Time, for Each Second of Audio",
            prominence: Prominence::FromDue(Latency::TimePerAudioS),
            needs_stream: false,
            families: &[Family::Wait, Family::E2el],
            samples: Samples::One(|request| {
                Some((request.wait()? + request.timing().e2el()?).times(request.audio()?.as_secs().recip()))
            }),
        },
        PlaybackGap = Definition {
            key: "playback_gap",
            name: "playback gap",
            title: "Longest Gap in Playback",
            prominence: Prominence::Further,
            needs_stream: true,
            families: &[Family::Itl],
            samples: Samples::One(|request| request.playback_gap()),
        },
        ConnectTime = Definition {
            key: "connect_time",
            name: "connect time",
            title: "Connecting",
            prominence: Prominence::Further,
            needs_stream: false,
            families: &Family::ALL,
            samples: Samples::One(|request| request.connect_time()),
        },
        CapWait = Definition {
            key: "cap_wait",
            name: "wait for a slot",
            title: "Waiting for a Slot",
            prominence: Prominence::Further,
            needs_stream: false,
            families: &Family::ALL,
            samples: Samples::One(|request| Some(request.cap_wait())),
        },
        ConnectWait = Definition {
            key: "connect_wait",
            name: "wait for a connection",
            title: "Waiting for a Connection",
            prominence: Prominence::Further,
            needs_stream: false,
            families: &Family::ALL,
            samples: Samples::One(|request| Some(request.connect_wait())),
        },
        ClientLag = Definition {
            key: "client_lag",
            name: "client lag",
            title: "Client Lag",
            prominence: Prominence::Further,
            needs_stream: false,
            families: &Family::ALL,
            samples: Samples::One(|request| request.lag()),
        },
    }
}

impl Latency {
    pub fn main() -> impl Iterator<Item = Self> + Clone {
        Self::ALL.iter().copied().filter(|latency| latency.definition().prominence == Prominence::Main)
    }

    /// The same, counted from when a request was due. `None` if that makes no difference to it.
    pub fn since_due(self) -> Option<Self> {
        Self::ALL.iter().copied().find(|other| other.definition().prominence == Prominence::FromDue(self))
    }

    /// Whether `--percentile-metrics` decides if it is printed.
    pub fn is_vllms(self) -> bool {
        PrintedLatency::value_variants().iter().any(|&printed| Self::from(printed) == self)
    }

    pub fn name(self) -> &'static str {
        self.definition().name
    }

    pub fn title(self) -> &'static str {
        self.definition().title
    }

    pub fn needs_stream(self) -> bool {
        self.definition().needs_stream
    }

    /// Over the successful requests.
    pub fn over<'a>(self, records: impl Iterator<Item = Row<'a>> + Clone, percents: &[f64]) -> Option<Distribution> {
        let successes = records.filter(|record| record.succeeded());
        match self.definition().samples {
            Samples::Gaps => Distribution::of(successes.flat_map(Row::gaps), percents),
            Samples::One(sample) => {
                let samples = Vec::from_iter(successes.filter_map(sample));
                Distribution::of(samples.iter().copied(), percents)
            }
        }
    }

    /// `None` also if a request has many samples of it.
    pub fn of(self, record: Row) -> Option<Nanos> {
        match self.definition().samples {
            Samples::One(sample) => sample(record),
            Samples::Gaps => None,
        }
    }
}

impl From<PrintedLatency> for Latency {
    fn from(printed: PrintedLatency) -> Self {
        match printed {
            PrintedLatency::Ttft => Self::Ttft,
            PrintedLatency::Tpot => Self::Tpot,
            PrintedLatency::Itl => Self::Itl,
            PrintedLatency::E2el => Self::E2el,
            PrintedLatency::ClientQueueTime => Self::ClientQueueTime,
            PrintedLatency::E2elIncludingClientQueue => Self::E2elIncludingClientQueue,
        }
    }
}

impl From<SloMetric> for Latency {
    fn from(limited: SloMetric) -> Self {
        match limited {
            SloMetric::Ttft => Self::Ttft,
            SloMetric::Tpot => Self::Tpot,
            SloMetric::E2el => Self::E2el,
            SloMetric::PlaybackGap => Self::PlaybackGap,
            SloMetric::TimePerAudioS => Self::TimePerAudioS,
        }
    }
}
