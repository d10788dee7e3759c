//! Unicast forwarding tables, as `dump_fts`, `ibroute` and OpenSM write them.

use tracewind_sim::{ForwardingTable, ForwardingTables};

use super::ibnetdiscover::hex;
use super::{Text, excerpt};
use crate::error::Result;

/// The port of a destination that has no route.
const NO_ROUTE: u8 = 255;

/// Headings, counts and error messages are passed over. An entry that is lost so shows as a hole in its table.
pub(crate) fn read_tables(text: Text) -> Result<ForwardingTables> {
    text.check_plain()?;
    let (mut all, mut present) = (ForwardingTables::default(), None);
    for (number, line) in text.lines() {
        let refuse = |cause: &str| text.refuse(number, format!("`{}` {cause}", excerpt(line)));
        if line.starts_with("Unicast") {
            let guid = line.split_whitespace().skip_while(|&word| word != "guid").nth(1);
            let guid = guid
                .and_then(|guid| hex(guid.trim_end_matches(':')))
                .ok_or_else(|| refuse("names no switch's GUID"))?;
            let place = format!("{}:{number}", text.path.display());
            if let Some(first) =
                all.tables.insert(guid, ForwardingTable { place, entries: Vec::new() })
            {
                return Err(refuse(&format!(
                    "is a second table of its switch, after {}",
                    first.place
                )));
            }
            present = Some(guid);
        } else if line.starts_with("Multicast") {
            present = None;
        } else if let Some(table) = present.and_then(|guid| all.tables.get_mut(&guid))
            && line.starts_with("0x")
        {
            let mut words = line.split_whitespace();
            let lid = words.next().and_then(hex).and_then(|lid| u16::try_from(lid).ok());
            let port = words.find(|&word| word != ":").and_then(|port| match port {
                "UNREACHABLE" => Some(NO_ROUTE),
                _ => port.parse().ok(),
            });
            let (lid, port) = lid.zip(port).ok_or_else(|| refuse("is not a LID and a port"))?;
            if table.entries.last().is_some_and(|&(last, _)| last >= lid) {
                return Err(refuse("is out of order; is a table's heading missing?"));
            }
            table.entries.extend((port != NO_ROUTE).then_some((lid, port)));
        }
    }
    if all.tables.is_empty() {
        return Err(text.refuse(1, "the file has no table; each begins with `Unicast lids`"));
    }
    Ok(all)
}
