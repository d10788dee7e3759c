//! Slurm's `topology.conf`, and the output of `scontrol show topology`. They tell neighbours, and no cables.

use std::collections::{BTreeSet, HashMap, HashSet};

use tracewind_sim::{Adapter, Cable, Graph, Switch, SwitchPort};

use super::{Tally, Text, excerpt};
use crate::error::{Result, refuse};
use crate::input::host_list::{MAX_HOSTS, expand};

/// The keys that tell nothing of the wiring, in lower case.
const PASSED_OVER: [&str; 4] = ["linkspeed", "blocksizes", "blocksize", "blockindex"];

pub(super) fn is_statement(line: &str) -> bool {
    let key = line.split_once('=').map_or("", |(key, _)| key.trim());
    ["SwitchName", "BlockName"].iter().any(|name| key.eq_ignore_ascii_case(name))
}

/// A switch or a block.
#[derive(Default)]
struct Entry {
    name: String,
    is_block: bool,
    /// Whether it is above the leaves. Only `scontrol` says so.
    is_higher: Option<bool>,
    nodes: String,
    switches: String,
}

/// `None` for a line that defines neither.
fn entry(line: &str) -> Result<Option<Entry>> {
    let tight = line.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    let (mut entry, mut keys) = (Entry::default(), HashSet::new());
    for word in tight.split_whitespace() {
        let Some((key, value)) = word.split_once('=') else {
            if word.eq_ignore_ascii_case("include") {
                refuse!("`Include` is not followed; use the output of `scontrol show topology`");
            }
            refuse!("`{}` is not of the form KEY=VALUE; a list has no spaces", excerpt(word));
        };
        let value = if value == "(null)" { "" } else { value.trim_matches('"') }.to_owned();
        if !keys.insert(key.to_lowercase()) {
            refuse!("the line has `{}` twice; join its values with a comma", excerpt(key));
        }
        match &*key.to_lowercase() {
            "switchname" => entry.name = value,
            "blockname" => (entry.name, entry.is_block) = (value, true),
            // The blocks that it is made of have lines of their own.
            "aggregatedblock" => return Ok(None),
            "level" => entry.is_higher = Some(value != "0"),
            "nodes" => entry.nodes = value,
            "switches" => entry.switches = value,
            key if PASSED_OVER.contains(&key) => {}
            _ => refuse!("`{}` is no key of a topology.conf", excerpt(key)),
        }
    }
    match (entry.name.is_empty(), entry.nodes.is_empty() && entry.switches.is_empty()) {
        (true, true) => Ok(None),
        (true, false) => refuse!("the line has no SwitchName or BlockName"),
        (false, true) if !entry.is_block => refuse!("a switch needs Nodes or Switches"),
        (false, _) if entry.is_higher == Some(true) && entry.switches.is_empty() => {
            refuse!("a switch above level 0 needs Switches")
        }
        (false, _)
            if entry.is_higher.is_none()
                && !entry.nodes.is_empty()
                && !entry.switches.is_empty() =>
        {
            refuse!(
                "a switch has either Nodes or Switches, as in Slurm; give these nodes a switch of their own"
            )
        }
        (false, _) => Ok(Some(entry)),
    }
}

/// Each with the number of its first line. A `\` joins a line to the next.
fn entries(text: Text) -> Result<Vec<(usize, Entry)>> {
    let (mut entries, mut begun) = (Vec::new(), None);
    for (number, line) in text.lines() {
        let (first, mut whole) = begun.take().unwrap_or((number, String::new()));
        let line = line.split('#').next().unwrap_or_default().trim_end();
        match line.strip_suffix('\\') {
            Some(part) => {
                whole += part;
                begun = Some((first, whole));
            }
            None => {
                let entry = entry(&(whole + line)).map_err(|error| text.blame(first, error))?;
                entries.extend(entry.map(|entry| (first, entry)));
            }
        }
    }
    match begun {
        Some((first, _)) => Err(text.refuse(first, "the file ends after a `\\`; is it cut off?")),
        None => Ok(entries),
    }
}

pub(super) fn read(text: Text) -> Result<Graph> {
    let entries = entries(text)?;
    let (mut graph, mut switches) =
        (Graph { is_outline: true, ..Graph::default() }, HashMap::new());
    for (switch, (line, entry)) in entries.iter().enumerate() {
        if let Some(earlier) = switches.insert(&*entry.name, switch) {
            let (name, first) = (excerpt(&entry.name), entries[earlier].0);
            return Err(text.refuse(*line, format!("`{name}` is defined on line {first} too")));
        }
        graph.switches.push(Switch { name: entry.name.clone(), guid: None });
    }
    let end = |switch| SwitchPort { switch, port: None };
    let (mut hosts, mut pairs, mut room) = (HashMap::new(), BTreeSet::new(), MAX_HOSTS);
    let (mut shared, mut mutual) = (Tally::default(), Tally::default());
    for (switch, (line, entry)) in entries.iter().enumerate() {
        // `scontrol` lists all the nodes below a switch that has only switches.
        let is_leaf = entry.switches.is_empty();
        let names = expand(if is_leaf { &entry.nodes } else { &entry.switches }, room);
        let names = names.map_err(|error| text.blame(*line, error))?;
        room -= names.len();
        let mut seen = HashSet::new();
        for name in names.iter().filter(|&name| seen.insert(name)) {
            if is_leaf {
                let host = *hosts.entry(name.clone()).or_insert(graph.hosts.len());
                if host < graph.hosts.len() {
                    shared.add(|| format!("`{name}`"));
                } else {
                    graph.hosts.push(name.clone());
                }
                graph.adapters.push(Adapter { host, end: end(switch), ..Adapter::default() });
                continue;
            }
            let Some(&child) = switches.get(&**name).filter(|&&child| child != switch) else {
                return Err(
                    text.refuse(*line, format!("no other line defines the switch `{name}`"))
                );
            };
            if pairs.contains(&[switch, child]) {
                mutual.add(|| format!("line {line}"));
            } else {
                pairs.insert([child, switch]);
            }
        }
    }
    if graph.hosts.is_empty() {
        return Err(text.refuse(1, "no switch or block has any Nodes"));
    }
    if entries.iter().all(|(_, entry)| entry.is_block) {
        let top = graph.switches.len();
        graph.switches.push(Switch { name: "above the blocks".to_owned(), guid: None });
        pairs.extend((0..top).map(|block| [block, top]));
        graph.notes.push(
            "it has blocks and no switches, so each block is a switch, below one more".into(),
        );
    }
    let mut pairs = Vec::from_iter(pairs);
    pairs.sort_by_key(|&[a, b]| (a.min(b), a.max(b)));
    graph.cables.extend(pairs.iter().map(|ends| Cable { ends: ends.map(end), ..Cable::default() }));
    graph.notes.extend(shared.note("hosts below several switches have a NIC on each"));
    graph.notes.extend(mutual.note("switches that are each other's children are neighbours once"));
    Ok(graph)
}
