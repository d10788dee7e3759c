//! `tracewind inspect`

use std::path::PathBuf;

use serde_json::Value;
use tracewind::{Failure, Fault, Output, Result};

use super::options::Input;
use super::print::{self, count, decimal, size, text, time};

/// Say what a workload holds, and whether it can complete
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tracewind inspect trace.tar.zst
  tracewind inspect dumps/ --set trace.lenient=true --json --out matrix")]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    /// Write the traffic matrix to DIR/traffic.parquet, and the counts to DIR/inspect.json
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace the results that the folder holds
    #[arg(long, requires = "out")]
    force: bool,
    /// Print JSON in place of text
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let output = self.out.map(|folder| Output { folder, force: self.force });
        output.iter().try_for_each(Output::check)?;
        let inspection = self.input.inspect()?;
        if let Some(output) = output {
            inspection.save(&output)?;
            print::note(format_args!("Wrote the traffic matrix to {}", output.folder.display()));
        }
        if self.json { print::json(inspection.counts) } else { describe(&inspection.counts) }?;
        inspection.stall.map_or(Ok(()), |stall| {
            Err(Failure { fault: Fault::Stall, cause: stall.to_string() }.into())
        })
    }
}

fn describe(summary: &Value) -> Result<()> {
    let with_bytes = |number: &str, bytes: &str| {
        format!("{} ({})", count(&summary[number]), size(&summary[bytes]))
    };
    let compute = &summary["compute"];
    let [least, mean, most] = ["min_ns", "mean_ns", "max_ns"].map(|name| time(&compute[name]));
    let facts = [
        ("format", text(&summary["format"])),
        ("ranks", count(&summary["ranks"])),
        ("messages", with_bytes("p2p_messages", "p2p_bytes")),
        ("puts", with_bytes("puts", "put_bytes")),
        ("gets", with_bytes("gets", "get_bytes")),
        ("collectives", with_bytes("collectives", "collective_bytes")),
        ("compute per rank", format!("least {least}, mean {mean}, most {most}")),
        ("imbalance", format!("{} (most over mean)", decimal(&compute["imbalance"]))),
        (
            "can complete",
            if summary["can_complete"] == true {
                "yes, given room to buffer its standard sends"
            } else {
                "no"
            }
            .to_owned(),
        ),
    ];
    print::out(print::columns(2, facts.map(|(name, value)| vec![name.to_owned(), value])))?;

    let counts = |key: &str| -> Vec<_> {
        summary[key]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, number)| vec![name.clone(), count(number)])
            .collect()
    };
    let sizes = summary["message_sizes"].as_array().into_iter().flatten().map(|class| {
        let range = format!("{} to {} B", count(&class["min_bytes"]), count(&class["max_bytes"]));
        vec![range, count(&class["messages"]), size(&class["bytes"])]
    });
    let kinds = summary["collective_bytes_by_kind"].as_object().into_iter().flatten();
    let sections = [
        ("Operations", counts("operation_mix")),
        ("Messages by size", sizes.collect()),
        (
            "Bytes of collectives",
            kinds.map(|(kind, bytes)| vec![kind.clone(), size(bytes)]).collect(),
        ),
        ("Assumed", counts("assumed")),
        ("Ignored", counts("ignored")),
    ];
    let mut sections = sections.into_iter().filter(|(_, rows)| !rows.is_empty());
    sections.try_for_each(|(heading, rows)| {
        print::out(format_args!("\n{heading}\n{}", print::columns(1, rows)))
    })
}
