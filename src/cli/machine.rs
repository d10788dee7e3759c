//! `tracewind machine`

use serde_json::json;
use tracewind::sim::Machine;
use tracewind::{Error, Result, machine_file};

use super::options::Overrides;
use super::print;

/// Print a machine's hardware, as a file to edit
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tracewind machine dragonfly --ranks 1000 > machine.toml
  tracewind machine hyperx --set topology.widths=8x8x8 --json
  tracewind machine fabric.txt")]
#[command(mut_arg("format", |it| it.hide(true)))]
pub(super) struct Args {
    /// A preset, a machine file, or a fabric: `ibnetdiscover` output, a topology.conf or an edge list
    #[arg(value_name = "NAME|FILE", default_value = "dragonfly")]
    machine: String,
    /// The ranks that it must hold [default: 64 for a machine that sizes itself]
    #[arg(long, value_name = "N")]
    ranks: Option<u32>,
    #[command(flatten)]
    overrides: Overrides,
    /// Print its size and shape as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let (settings, _) =
            self.overrides.after(&[("machine", &vec![self.machine.clone()])])?.only()?;
        let machine = match self.ranks {
            Some(ranks) => Machine::new(&settings, ranks),
            // A machine of a given size may hold fewer.
            None => Machine::new(&settings, 64).or_else(|_| Machine::new(&settings, 1)),
        };
        let machine =
            machine.map_err(|error| Error::Invalid(format!("{}: {error}", self.machine)))?;
        let room = machine.ranks();
        if let Some(ranks) = self.ranks.filter(|&ranks| u64::from(ranks) > room) {
            let cause =
                format!("--ranks {ranks}: the machine is a {machine}, and holds {room} ranks");
            return Err(Error::Invalid(cause));
        }
        let facts = machine.facts();
        let mut json = json!({
            "nodes": facts.nodes,
            "nics": facts.nics,
            "routers": facts.routers,
            "radix": facts.radix,
            "links": facts.links,
            "diameter": facts.diameter,
        });
        let unusual = [
            ("failed_links", facts.failed_links, 0),
            ("failed_routers", facts.failed_routers.into(), 0),
            ("parts", facts.parts.into(), 1),
        ];
        for (name, count, _) in unusual.into_iter().filter(|it| self.json || it.1 != it.2) {
            json[name] = count.into();
        }
        let assumptions = machine.assumptions();
        if self.json {
            let rates = facts.rates.iter().map(|(rate, cables)| {
                json!({"bytes_per_second": rate.bytes_per_second(), "cables": cables})
            });
            json["bisection_bytes_per_second"] =
                json!(facts.bisection.map(|it| it.bytes_per_second()));
            json["rates"] = rates.collect();
            json["assumed"] = assumptions.into();
            json["topology"] = machine.to_string().into();
            json["shape"] = json!(machine.shape());
            return print::json(json);
        }
        if let Some(bisection) = facts.bisection {
            json["bisection"] = bisection.to_string().into();
        }
        let rates = facts.rates.iter().map(|(rate, cables)| format!("{cables} of {rate}"));
        json["cables"] = rates.collect::<Vec<_>>().join(", ").into();
        let lines = json
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, it)| format!("#   {name:<10} {}\n", print::text(it)));
        let notes = assumptions.iter().map(|text| format!("# Assumed in {text}\n"));
        let lines = lines.chain(notes);
        let file = machine_file(&machine, &settings);
        print::out(format_args!("# {machine}\n{}{}", lines.collect::<String>(), file.trim_end()))
    }
}
