//! The records of one file, with the attributes that a replay needs.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use prost::Message;
use serde::Deserialize;
use tracewind_workload::CollectiveKind::{self, *};
use tracewind_workload::leb128;

use crate::error::{LoadError, Parsed};
use crate::input::File;
use crate::training::Group;

const LONGEST_RECORD: u64 = 1 << 28;
const MOST_RECORDS: usize = 1 << 28;
/// By the number that the format gives them.
const COLLECTIVES: [CollectiveKind; 10] = [
    Allreduce,
    Reduce,
    Allgather,
    Gather,
    Scatter,
    Broadcast,
    Alltoall,
    ReduceScatter,
    ReduceScatter,
    Barrier,
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Compute,
    Memory,
    Send,
    Receive,
    /// Old converters give this type to the host's calls too, without a kind.
    Collective(Option<CollectiveKind>),
    Other,
}

pub(super) struct Record {
    pub(super) id: u64,
    pub(super) kind: Kind,
    /// The ids that it waits for. `ctrl_deps` are left out: converters put the caller there.
    pub(super) after: Vec<u64>,
    pub(super) microseconds: u64,
    pub(super) is_on_host: bool,
    /// On the host, its thread.
    pub(super) stream: Option<u64>,
    pub(super) flops: u64,
    /// What it communicates, or else what it touches in memory.
    pub(super) size: u64,
    pub(super) peer: Option<u32>,
    pub(super) tag: u32,
    pub(super) group: Option<Arc<str>>,
    /// Whether it leaves out dimensions of a topology of ASTRA-sim's.
    pub(super) spans_some_dimensions: bool,
}

#[derive(Default)]
pub(super) struct Records {
    /// STAGE's sizes count elements.
    pub(super) is_from_stage: bool,
    /// Generators write one, and PyTorch's converter does not.
    pub(super) has_version: bool,
    pub(super) world: Option<u32>,
    pub(super) groups: Vec<Group>,
    pub(super) records: Vec<Record>,
}

#[derive(Message)]
struct Metadata {
    #[prost(bytes, tag = "1")]
    version: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    attributes: Vec<Attribute>,
}

#[derive(Message)]
struct Node {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(bytes = "vec", tag = "2")]
    name: Vec<u8>,
    #[prost(int32, tag = "3")]
    kind: i32,
    #[prost(uint64, repeated, tag = "5")]
    data_deps: Vec<u64>,
    #[prost(uint64, tag = "7")]
    duration_micros: u64,
    #[prost(message, optional, tag = "8")]
    inputs: Option<Inputs>,
    #[prost(message, repeated, tag = "10")]
    attributes: Vec<Attribute>,
}

#[derive(Message)]
struct Inputs {
    #[prost(bytes = "vec", tag = "1")]
    values: Vec<u8>,
}

#[derive(Message)]
struct Attribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(oneof = "Value", tags = "3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 28, 29")]
    value: Option<Value>,
}

#[derive(prost::Oneof)]
enum Value {
    #[prost(double, tag = "3")]
    Double(f64),
    #[prost(float, tag = "5")]
    Float(f32),
    #[prost(int32, tag = "7")]
    Int32(i32),
    #[prost(int64, tag = "9")]
    Int64(i64),
    #[prost(uint32, tag = "11")]
    Uint32(u32),
    #[prost(uint64, tag = "13")]
    Uint64(u64),
    #[prost(sint32, tag = "15")]
    Sint32(i32),
    #[prost(sint64, tag = "17")]
    Sint64(i64),
    #[prost(fixed32, tag = "19")]
    Fixed32(u32),
    #[prost(fixed64, tag = "21")]
    Fixed64(u64),
    #[prost(sfixed32, tag = "23")]
    Sfixed32(i32),
    #[prost(sfixed64, tag = "25")]
    Sfixed64(i64),
    #[prost(bool, tag = "27")]
    Bool(bool),
    #[prost(message, tag = "28")]
    Bools(Bools),
    #[prost(bytes, tag = "29")]
    Text(Vec<u8>),
}

#[derive(Message)]
struct Bools {
    #[prost(bool, repeated, tag = "1")]
    values: Vec<bool>,
}

/// An entry of PyTorch's list of process groups.
#[derive(Deserialize)]
struct Configured {
    /// Old releases have none, and nor do their collectives.
    pg_name: Option<String>,
    ranks: serde_json::Value,
    group_size: Option<u32>,
}

impl Value {
    /// Writers disagree on the types.
    fn number(&self) -> Option<i128> {
        Some(match *self {
            Self::Int32(it) | Self::Sint32(it) | Self::Sfixed32(it) => it.into(),
            Self::Int64(it) | Self::Sint64(it) | Self::Sfixed64(it) => it.into(),
            Self::Uint32(it) | Self::Fixed32(it) => it.into(),
            Self::Uint64(it) | Self::Fixed64(it) => it.into(),
            Self::Bool(it) => it.into(),
            Self::Double(it) if it.is_finite() => it as i128,
            Self::Float(it) if it.is_finite() => it as i128,
            _ => return None,
        })
    }
}

impl Node {
    fn value(&self, name: &str) -> Option<&Value> {
        self.attributes.iter().find(|attribute| attribute.name == name)?.value.as_ref()
    }

    fn number<T: TryFrom<i128>>(&self, name: &str) -> Parsed<Option<T>> {
        let fitting = |value: &Value| value.number()?.try_into().ok();
        let unfit = || format!("its `{name}` is negative, too large, or no number");
        self.value(name).map(|value| fitting(value).ok_or_else(unfit)).transpose()
    }

    fn record(self) -> Parsed<Record> {
        let (kind, peer) = match self.kind {
            0 | 1 => (Kind::Other, None),
            2 | 3 => (Kind::Memory, None),
            4 => (Kind::Compute, None),
            5 => (Kind::Send, self.number("comm_dst")?),
            6 => (Kind::Receive, self.number("comm_src")?),
            7 => {
                let named = |code: usize| {
                    COLLECTIVES
                        .get(code)
                        .copied()
                        .ok_or_else(|| format!("{code} is no known `comm_type`"))
                };
                (Kind::Collective(self.number("comm_type")?.map(named).transpose()?), None)
            }
            other => return Err(format!("{other} is no known type of node")),
        };
        let size = match (kind, self.number("comm_size")?) {
            (Kind::Compute | Kind::Memory, _) => self.number("tensor_size")?,
            (Kind::Collective(Some(kind)), None) if kind != Barrier => {
                return Err(format!("the {kind} has no `comm_size`"));
            }
            (Kind::Send, None) if peer.is_some() => {
                return Err("the send has no `comm_size`".into());
            }
            (_, size) => size,
        };
        let group = match self.value("pg_name").or(self.value("comm_group")) {
            Some(Value::Text(name)) => Some(String::from_utf8_lossy(name).into()),
            value => value.and_then(Value::number).map(|number| number.to_string().into()),
        };
        let is_on_host = self.number::<i128>("is_cpu_op")?.is_some_and(|it| it != 0);
        Ok(Record {
            id: self.id,
            kind,
            microseconds: self.duration_micros,
            is_on_host,
            stream: self
                .number::<i128>(if is_on_host { "tid" } else { "stream" })?
                .map(|stream| stream as u64),
            flops: self.number("num_ops")?.unwrap_or(0),
            size: size.unwrap_or(0),
            peer,
            tag: self.number("comm_tag")?.unwrap_or(0),
            group,
            spans_some_dimensions: matches!(self.value("involved_dim"), Some(Value::Bools(it)) if it.values.contains(&false)),
            after: self.data_deps,
        })
    }
}

pub(super) fn read(file: &File) -> Result<Records, LoadError> {
    let (mut reader, mut bytes, mut all) =
        (BufReader::new(file.open()?), Vec::new(), Records::default());
    if !next(&mut reader, &mut bytes).map_err(|error| format!("its first record: {error}"))? {
        return Err("the file is empty".into());
    }
    if bytes.first() == Some(&0x08) || file.name().ends_with(".eg") {
        return Err(
            "it is in Chakra's format from before October 2023; convert the trace again".into()
        );
    }
    let metadata = Metadata::decode(&bytes[..])
        .map_err(|error| format!("it does not begin as a Chakra trace: {error}"))?;
    all.has_version = !metadata.version.is_empty();
    all.is_from_stage = metadata.attributes.iter().any(
        |it| matches!(&it.value, Some(Value::Text(text)) if text == b"symbolic_tensor_network"),
    );
    loop {
        let number = all.records.len() + 1;
        let blame = |cause: String| format!("record {number}: {cause}");
        if !next(&mut reader, &mut bytes).map_err(|error| blame(error.to_string()))? {
            return Ok(all);
        }
        if number > MOST_RECORDS {
            return Err(format!("it has more than {MOST_RECORDS} nodes").into());
        }
        let node = Node::decode(&bytes[..]).map_err(|error| blame(error.to_string()))?;
        if let (b"## process_group:init ##", Some(inputs)) = (&node.name[..], &node.inputs) {
            all.add_groups(&inputs.values).map_err(blame)?;
        }
        all.records.push(node.record().map_err(blame)?);
    }
}

/// Reads one record, and returns whether there was any.
fn next(reader: &mut impl BufRead, bytes: &mut Vec<u8>) -> std::io::Result<bool> {
    bytes.clear();
    for byte in reader.bytes().take(10) {
        bytes.push(byte?);
        if bytes.last() < Some(&0x80) {
            break;
        }
    }
    if bytes.is_empty() {
        return Ok(false);
    }
    let length = leb128::read(&mut &bytes[..])
        .ok_or_else(|| std::io::Error::other("its length is cut off or malformed"))?;
    if length > LONGEST_RECORD {
        return Err(std::io::Error::other(format!(
            "it has {length} bytes, and the limit is {LONGEST_RECORD}"
        )));
    }
    bytes.clear();
    if (reader.take(length).read_to_end(bytes)? as u64) < length {
        return Err(std::io::Error::other("the file ends within it"));
    }
    Ok(true)
}

impl Records {
    /// The list is JSON within Python's text for a list of one string.
    fn add_groups(&mut self, values: &[u8]) -> Parsed<()> {
        let json =
            values.strip_prefix(b"['").and_then(|rest| rest.strip_suffix(b"']")).unwrap_or(values);
        let groups: Vec<Configured> =
            serde_json::from_slice(json).map_err(|error| format!("its process groups: {error}"))?;
        for Configured { pg_name, ranks, group_size } in groups {
            let Some(pg_name) = pg_name else { continue };
            let ranks = Vec::deserialize(ranks)
                .map_err(|error| format!("the ranks of group `{pg_name:.60}`: {error}"))?;
            self.world = self.world.or(group_size.filter(|_| ranks.is_empty()));
            self.groups.push(Group::new(&pg_name, &ranks));
        }
        Ok(())
    }
}
