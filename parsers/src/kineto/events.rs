//! Streams the JSON, and keeps of each event what a replay needs.

use std::fmt;
use std::io::BufReader;
use std::ops::Range;

use ahash::AHashMap;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Nanoseconds;
use super::arguments::{Arguments, ranks};
use crate::error::{LoadError, Parsed};
use crate::input::File;
use crate::training::Group;

const MOST_EVENTS: u32 = 1 << 28;
/// Times up to this can be added and subtracted freely. It is in the year 2065.
pub(super) const LATEST: Nanoseconds = 3_000_000_000_000_000_000;

/// These wait for the device before they free memory.
const FREES: [&str; 4] = ["cudaFree", "cudaFreeHost", "hipFree", "hipHostFree"];

/// Parts of the names of kernels that communicate without NCCL: those of PyTorch's symmetric memory, vLLM and DeepEP.
const OWN_COLLECTIVES: [&str; 5] = [
    "multimem_all_",
    "_shot_all_reduce",
    "cross_device_reduce",
    "deep_ep::internode",
    "deep_ep::intranode",
];

/// PyTorch calls its own choice of Gloo and NCCL `undefined`.
const KNOWN_BACKENDS: [&str; 4] = ["nccl", "rccl", "gloo", "undefined"];

/// One rank's file.
pub(super) struct Profile {
    pub(super) rank: Option<u32>,
    pub(super) world: Option<u32>,
    /// The default group's library, if its calls cannot be read.
    pub(super) foreign_backend: Option<String>,
    /// This rank's, in the order of their making.
    pub(super) groups: Vec<Group>,
    /// The positions of those that may use Gloo.
    pub(super) gloo_groups: Vec<usize>,
    /// By their start, and the outer one first.
    pub(super) events: Vec<Event>,
    /// All events, kept or not.
    #[cfg_attr(not(test), expect(dead_code, reason = "the tests compare it with a reference"))]
    pub(super) records: u32,
}

pub(super) struct Event {
    /// Its number in the file, from 1.
    pub(super) record: u32,
    /// The thread on the host, or the stream on the GPU.
    pub(super) thread: i64,
    pub(super) span: Range<Nanoseconds>,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    /// One of PyTorch's operators.
    Operator,
    /// The operator `wait_tensor`, in which the program waits for a functional collective.
    TensorWait,
    /// An operator `c10d::…`, by which the program enters a collective.
    Entry(Box<Arguments>),
    /// The operator `record_param_comms`.
    Parameters(Box<Arguments>),
    /// `nccl:…` or `gloo:…`.
    Annotation(Box<Arguments>),
    /// A step of the profiler or of the optimizer, before which gradients are complete.
    Step,
    /// A call of CUDA or HIP.
    Runtime { correlation: i64, role: Role },
    Gpu {
        correlation: i64,
        is_nccl: bool,
        /// It communicates by other means.
        is_own_collective: bool,
        is_to_pageable: bool,
        is_from_pageable: bool,
    },
    /// The call with this correlation makes a stream wait for an event that the profiler has not seen.
    UnknownWait { correlation: i64, waiter: i64 },
    /// What the call with this correlation waits for: a stream's work before another call, or all of it.
    Wait { correlation: i64, waiter: Option<i64>, stream: i64, before: Option<i64> },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    WaitsForDevice,
    WaitsForStream,
    WaitsForEvent,
    BlockingCopy,
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    distributed_info: Option<Distributed>,
    #[serde(default)]
    base_time_nanoseconds: Nanoseconds,
    trace_events: Events,
}

#[derive(Default, Deserialize)]
struct Distributed {
    backend: Option<String>,
    rank: Option<u32>,
    world_size: Option<u32>,
    #[serde(default)]
    pg_config: Vec<Configured>,
}

#[derive(Deserialize)]
struct Configured {
    pg_name: String,
    #[serde(default = "everyone")]
    ranks: Value,
    backend_config: Option<String>,
}

fn everyone() -> Value {
    Value::Array(Vec::new())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    ph: String,
    cat: String,
    /// PyTorch writes the names of Python's functions with whatever bytes they have.
    #[serde(with = "serde_bytes")]
    name: Vec<u8>,
    tid: Value,
    ts: Option<Box<RawValue>>,
    dur: Option<Box<RawValue>>,
    args: Option<Arguments>,
}

#[derive(Default)]
struct Events {
    kept: Vec<Event>,
    records: u32,
    /// Threads that have a name and no number.
    named: AHashMap<String, i64>,
}

impl<'de> Deserialize<'de> for Events {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Events {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(written) = list.next_element()? {
            self.add(written).map_err(A::Error::custom)?;
        }
        Ok(self)
    }
}

impl Events {
    fn add(&mut self, Written { ph, cat, name, tid, ts, dur, args }: Written) -> Parsed<()> {
        self.records += 1;
        if self.records > MOST_EVENTS {
            return Err(format!("there are more than {MOST_EVENTS} events"));
        }
        let (name, args) = (String::from_utf8_lossy(&name), args.unwrap_or_default());
        let stream = args.stream.as_i64().filter(|_| cat != "cuda_runtime");
        let Some(kind) =
            (ph == "X").then(|| kind(&cat.to_ascii_lowercase(), &name, args)).flatten()
        else {
            return Ok(());
        };
        let number = tid.as_i64().or_else(|| tid.as_str()?.parse().ok());
        let unused = -1 - self.named.len() as i64;
        let thread = stream.filter(|_| matches!(kind, Kind::Gpu { .. })).or(number);
        let thread = thread.unwrap_or_else(|| *self.named.entry(tid.to_string()).or_insert(unused));
        let start = nanoseconds("ts", ts.as_deref())?;
        // An operator that was still running when the profiler stopped has a negative length.
        let span = start..start + nanoseconds("dur", dur.as_deref())?.max(0);
        self.kept.push(Event { record: self.records, thread, span, kind });
        Ok(())
    }
}

fn kind(category: &str, name: &str, args: Arguments) -> Option<Kind> {
    let correlation = args.correlation.as_i64().unwrap_or(-1);
    let is_annotation = name.starts_with("nccl:") || name.starts_with("gloo:");
    let named = |mut args: Arguments| {
        name.clone_into(&mut args.name);
        Box::new(args)
    };
    Some(match category {
        "cpu_op" | "operator" | "user_annotation" if is_annotation => Kind::Annotation(named(args)),
        "cpu_op" | "operator" | "user_annotation"
            if name.starts_with("ProfilerStep#") || name.starts_with("Optimizer.step#") =>
        {
            Kind::Step
        }
        "cpu_op" | "operator" if name.starts_with("c10d::") => Kind::Entry(named(args)),
        "cpu_op" | "operator" if name == "record_param_comms" => Kind::Parameters(named(args)),
        "cpu_op" | "operator" if name.ends_with("::wait_tensor") => Kind::TensorWait,
        "cpu_op" | "operator" => Kind::Operator,
        "cuda_runtime" | "cuda_driver" | "runtime" => {
            let role = match () {
                _ if name.contains("StreamSynchronize") => Role::WaitsForStream,
                _ if name.contains("EventSynchronize") => Role::WaitsForEvent,
                _ if name.contains("Synchronize") => Role::WaitsForDevice,
                _ if FREES.contains(&name) => Role::WaitsForDevice,
                _ if name.contains("Memcpy") && !name.contains("Async") => Role::BlockingCopy,
                _ => Role::Other,
            };
            Kind::Runtime { correlation, role }
        }
        "kernel" | "gpu_memcpy" | "gpu_memset" | "memcpy" | "memset" => Kind::Gpu {
            correlation,
            is_nccl: ["nccl", "rccl", "msccl"].iter().any(|it| name.contains(it))
                && (name.contains("Kernel") || name.contains("rccl_main_kernel")),
            is_own_collective: OWN_COLLECTIVES.iter().any(|it| name.contains(it)),
            is_to_pageable: name.contains("-> Pageable"),
            is_from_pageable: name.contains("Pageable ->"),
        },
        "cuda_sync" => {
            // Kineto writes "none" as -1, in some releases without its sign.
            let [own, other, before] = [&args.stream, &args.wait_on_stream, &args.recorded_by]
                .map(|it| it.as_i64().filter(|&it| it >= 0 && it != i64::from(u32::MAX)));
            match name {
                "Stream Wait Event" => match other.filter(|_| before.is_some()) {
                    Some(stream) => Kind::Wait { correlation, waiter: Some(own?), stream, before },
                    None => Kind::UnknownWait { correlation, waiter: own? },
                },
                "Context Sync" => return None,
                "Event Sync" => {
                    Kind::Wait { correlation, waiter: None, stream: other?, before: Some(before?) }
                }
                _ => Kind::Wait { correlation, waiter: None, stream: own?, before: None },
            }
        }
        _ => return None,
    })
}

/// Reads microseconds. Counted from 1970, their decimals would not fit a double.
fn nanoseconds(key: &str, value: Option<&RawValue>) -> Parsed<Nanoseconds> {
    let text = value.ok_or_else(|| format!("an event has no `{key}`"))?.get().trim_matches('"');
    let whole =
        text.split_once('.').filter(|_| !text.contains(['e', 'E', '-'])).map_or(text, |it| it.0);
    let rest = |text: &str| {
        text.parse::<f64>().ok().filter(|it| it.is_finite()).map(|it| (it * 1e3).round() as i128)
    };
    let exact = whole.parse::<i64>().ok().and_then(|number| {
        Some(i128::from(number) * 1000 + rest(&format!("0{}", &text[whole.len()..]))?)
    });
    let time = exact.or_else(|| rest(text)).filter(|time| time.unsigned_abs() < LATEST as u128);
    time.map(|time| time as Nanoseconds)
        .ok_or_else(|| format!("`{key}` is `{text:.40}`, which is no time in microseconds"))
}

pub(super) fn read(file: &File) -> Result<Profile, LoadError> {
    let text = BufReader::with_capacity(1 << 16, crate::text::decode(file.open()?));
    let Document { distributed_info, base_time_nanoseconds: base, trace_events } =
        serde_json::from_reader(text).map_err(|error| match error.is_syntax() {
            true => format!("it is not valid JSON: {error}"),
            false => error.to_string(),
        })?;
    let Distributed { backend, rank, world_size, pg_config } = distributed_info.unwrap_or_default();
    let mut events = trace_events.kept;
    for Event { span, record, .. } in &mut events {
        *span = span.start.saturating_add(base)..span.end.saturating_add(base);
        if span.start < 0 || span.end >= LATEST {
            return Err(
                format!("record {record}: its time is before the year 1970 or after 2065").into()
            );
        }
    }
    events.sort_by_key(|event| (event.span.start, -event.span.end));
    // A list that is cut short matters only once a call names its group.
    let (groups, backends): (_, Vec<_>) = (pg_config.into_iter())
        .filter_map(|it| Some((Group::new(&it.pg_name, &ranks(&it.ranks)?), it.backend_config)))
        .unzip();
    let has_gloo = |&at: &usize| backends[at].as_ref().is_none_or(|it| it.contains("gloo"));
    let gloo_groups = (0..backends.len()).filter(has_gloo).collect();
    let is_known = |name: &str| KNOWN_BACKENDS.iter().any(|it| name.contains(it));
    Ok(Profile {
        foreign_backend: backend.filter(|name| !is_known(&name.to_ascii_lowercase())),
        rank,
        world: world_size,
        groups,
        gloo_groups,
        events,
        records: trace_events.records,
    })
}
