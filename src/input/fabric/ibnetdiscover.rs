//! The output of `ibnetdiscover`: a record for each device or, with `-p`, a line for each port.

use tracewind_sim::Graph;
use tracewind_workload::Bandwidth;

use super::devices::{Devices, Kind, Plug};
use super::{Tally, Text, excerpt};
use crate::error::Result;

/// The data rate of a lane, in Gb/s.
const LANES: [(&str, f64); 9] = [
    ("SDR", 2.0),
    ("DDR", 4.0),
    ("QDR", 8.0),
    ("FDR10", 10.0),
    ("FDR", 13.64),
    ("EDR", 25.0),
    ("HDR", 50.0),
    ("NDR", 100.0),
    ("XDR", 200.0),
];

/// How the lines begin that the command prints and that tell nothing of the wiring.
const CHATTER: [&str; 10] = [
    "vendid=",
    "devid=",
    "sysimgguid=",
    "switchguid=",
    "caguid=",
    "rtguid=",
    "Chassis",
    "Non-Chassis",
    "Hostname:",
    "DR path",
];

fn rate(width: &str, speed: &str) -> Option<Bandwidth> {
    let lanes = width.parse::<u8>().ok().filter(|&lanes| lanes > 0)?;
    let (_, each) = LANES.iter().find(|(name, _)| *name == speed)?;
    Some(Bandwidth::from_bytes_per_second(f64::from(lanes) * each * 1.25e8))
}

pub(super) fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16).ok()
}

/// Calls `take` on each line. One that it does not know, such as a warning, is noted and passed over.
fn read_lines<'a>(
    text: Text<'a>,
    mut take: impl FnMut(&mut Devices<'a>, usize, &'a str) -> Result<bool>,
) -> Result<Graph> {
    let (mut devices, mut strays) = (Devices::new(text), Tally::default());
    for (number, line) in text.lines() {
        if !take(&mut devices, number, line)? && !CHATTER.iter().any(|it| line.starts_with(it)) {
            strays.add(|| format!("line {number}: `{}`", excerpt(line)));
        }
    }
    let mut graph = devices.into_graph()?;
    graph.notes.extend(strays.note("lines that describe no device or link were passed over"));
    Ok(graph)
}

/// The kind, the name and the rest of `Switch 36 "S-GUID" # ...`.
fn heading(line: &str) -> Option<(Kind, &str, &str)> {
    let (word, rest) = line.split_once(char::is_whitespace)?;
    let kind = match word {
        "Switch" => Kind::Switch,
        "Ca" | "Hca" => Kind::Adapter,
        "Rt" => Kind::Router,
        _ => return None,
    };
    let (ports, rest) = rest.split_once('"')?;
    let (name, rest) = rest.split_once('"')?;
    ports.trim().parse::<u32>().ok().map(|_| (kind, name, rest))
}

pub(super) fn is_heading(line: &str) -> bool {
    heading(line).is_some()
}

/// `[PORT] "PEER"[PORT] # lid L lmc M "DESCRIPTION" lid L 4xEDR`, where only an adapter has the first LID.
fn plug(line: &str, number: usize) -> Option<(u8, Plug<'_>)> {
    let port = |text: &str| text.trim_start().strip_prefix('[')?.split_once(']')?.0.parse().ok();
    let (peer, rest) = line.split_once('"')?.1.split_once('"')?;
    let comment = rest.split_once('#').map_or("", |(_, comment)| comment);
    let lid = comment.trim_start().strip_prefix("lid").and_then(|it| it.split_whitespace().next());
    let mut after_description = comment.rsplit('"').next()?.split_whitespace();
    let plug = Plug {
        peer,
        peer_port: port(rest)?,
        rate: after_description.find_map(|it| it.split_once('x').and_then(|(a, b)| rate(a, b))),
        lid: lid.and_then(|lid| lid.parse().ok()),
        line: number,
    };
    Some((port(line)?, plug))
}

pub(super) fn read_records(text: Text) -> Result<Graph> {
    let mut present = None;
    read_lines(text, |devices, number, line| {
        if let Some((kind, name, rest)) = heading(line) {
            let quoted = rest.split_once('"').and_then(|(_, rest)| rest.rsplit_once('"'));
            let guid = name.split_once('-').and_then(|(_, digits)| hex(digits));
            if let Some(first) = devices.line_of(name) {
                let name = excerpt(name);
                return Err(
                    text.refuse(number, format!("`{name}` has a record on line {first} too"))
                );
            }
            present = Some(devices.add(kind, name, guid, quoted.map_or(name, |it| it.0), number));
            return Ok(true);
        }
        // A shell's prompt or a log's date can begin with a bracket too.
        let bracketed = line.strip_prefix('[').map(|rest| rest.split(']').next().unwrap_or(rest));
        if !bracketed.is_some_and(|port| port.bytes().all(|it| it.is_ascii_digit())) {
            return Ok(false);
        }
        let Some((device, (port, plug))) = present.zip(plug(line, number)) else {
            let cause =
                "is not a port and its peer, as in `[3] \"S-GUID\"[17]`, below a device's heading";
            return Err(text.refuse(number, format!("`{}` {cause}", excerpt(line))));
        };
        devices.plug(device, port, plug).map(|()| true)
    })
}

/// The kind, LID, port and GUID with which either half of a port's line begins.
fn port_end<'a>(words: &mut impl Iterator<Item = &'a str>) -> Option<(Kind, u16, u8, &'a str)> {
    let kind = match words.next()? {
        "SW" => Kind::Switch,
        "CA" => Kind::Adapter,
        "RT" => Kind::Router,
        _ => return None,
    };
    let (lid, port, guid) =
        (words.next()?.parse().ok()?, words.next()?.parse().ok()?, words.next()?);
    guid.starts_with("0x").then_some((kind, lid, port, guid))
}

pub(super) fn is_port_line(line: &str) -> bool {
    port_end(&mut line.split_whitespace()).is_some()
}

/// `SW LID PORT 0xGUID 4x QDR - CA LID PORT 0xGUID ( 'DESCRIPTION' - 'DESCRIPTION' )`, or without a cable
/// `SW LID PORT 0xGUID 4x SDR 'DESCRIPTION'`.
pub(super) fn read_ports(text: Text) -> Result<Graph> {
    read_lines(text, |devices, number, line| {
        if !["SW ", "CA ", "RT "].iter().any(|kind| line.starts_with(kind)) && !is_port_line(line) {
            return Ok(false);
        }
        let broken =
            || text.refuse(number, format!("`{}` is cut off, or is no port", excerpt(line)));
        let (ports, quoted) = line.split_once('\'').ok_or_else(broken)?;
        let (quoted, _) = quoted.rsplit_once('\'').ok_or_else(broken)?;
        let mut words = ports.split_whitespace();
        let (kind, lid, port, name) = port_end(&mut words).ok_or_else(broken)?;
        let speed: Vec<_> = words.by_ref().take_while(|&word| word != "-").collect();
        let description = quoted.split_once("' - '").map_or(quoted, |(own, _)| own);
        let device = devices.add(kind, name, hex(name), description, number);
        if words.clone().next().is_none() {
            return Ok(true);
        }
        let (_, _, peer_port, peer) = port_end(&mut words).ok_or_else(broken)?;
        let rate = match speed[..] {
            [width, speed, ..] => rate(width.trim_end_matches(['x', 'X']), speed),
            _ => None,
        };
        let plug = Plug { peer, peer_port, rate, lid: Some(lid), line: number };
        devices.plug(device, port, plug).map(|()| true)
    })
}
