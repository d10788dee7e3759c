//! `tracewind list`

use clap::ValueEnum;
use serde_json::{Map, Value, json};
use tracewind::Result;
use tracewind::parsers::LoadOptions;
use tracewind::policy::{congestion_policies, queueing_schemes};
use tracewind::sim::{Model, PlacementPolicy, Preset, Settings, routings};
use tracewind::workload::{Pattern, generators};

use super::print;

/// List the machines, policies and generators, and every setting with its default
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tracewind list routings\n  tracewind list settings --json")]
pub(super) struct Args {
    /// What to list [default: everything]
    topic: Option<Topic>,
    /// Print JSON in place of text
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Topic {
    #[value(alias = "machine")]
    Machines,
    #[value(alias = "routing")]
    Routings,
    Queueing,
    Congestion,
    #[value(alias = "placement")]
    Placements,
    #[value(alias = "model")]
    Models,
    Generators,
    Patterns,
    Settings,
}

impl Topic {
    fn entries(self) -> Vec<Value> {
        let entry =
            |name: &str, description: &str| json!({"name": name, "description": description});
        macro_rules! choices {
            ($type:ty) => {
                <$type>::ALL
                    .iter()
                    .map(|choice| entry(choice.name(), choice.description()))
                    .collect()
            };
        }
        match self {
            Self::Machines => choices!(Preset),
            Self::Queueing => queueing_schemes().map(|(name, about)| entry(name, about)).collect(),
            Self::Congestion => congestion_policies().map(|(name, about)| entry(name, about)).collect(),
            Self::Placements => choices!(PlacementPolicy),
            Self::Models => choices!(Model),
            Self::Patterns => Pattern::describe().map(|(name, description)| entry(name, &description)).collect(),
            Self::Routings => routings()
                .map(|it| {
                    json!({
                        "name": it.name,
                        "topology": it.family.name(),
                        "default": it.default,
                        "description": it.description,
                    })
                })
                .collect(),
            Self::Generators => generators()
                .map(|(name, description, parameters)| {
                    json!({"name": format!("gen:{name}"), "description": description, "parameters": parameters})
                })
                .collect(),
            Self::Settings => {
                let (settings, options) = (Settings::default(), LoadOptions::default());
                let engine = Settings::keys().map(|(key, about)| (key, settings.get(key).ok(), about));
                let trace = LoadOptions::KEYS.iter().map(|&(key, about)| (key, Some(options.get(key)), about));
                let setting = |(key, default, about)| json!({"name": key, "default": default, "description": about});
                engine.chain(trace).map(setting).collect()
            }
        }
    }
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let topics = Topic::value_variants()
            .iter()
            .filter(|&&topic| self.topic.is_none_or(|asked| asked == topic));
        let topics = topics.filter_map(|topic| {
            Some((topic.to_possible_value()?.get_name().to_owned(), topic.entries()))
        });
        if self.json {
            return print::json(
                topics.map(|(name, entries)| (name, entries.into())).collect::<Map<_, _>>(),
            );
        }
        let sections = topics.map(|(name, entries)| {
            format!("{name}\n{}", print::columns(usize::MAX, entries.iter().map(line)))
        });
        print::out(sections.collect::<Vec<_>>().join("\n\n"))
    }
}

fn line(entry: &Value) -> Vec<String> {
    let mut cells = Vec::<String>::new();
    for (key, value) in entry.as_object().into_iter().flatten() {
        match (value, cells.last_mut()) {
            (Value::Bool(default), _) => {
                cells.push(if *default { "default" } else { "" }.to_owned())
            }
            (_, Some(description)) if key == "parameters" => {
                *description += &format!("\n  {}", print::text(value))
            }
            _ => cells.push(print::text(value)),
        }
    }
    cells
}
