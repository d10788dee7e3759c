//! Times the command and the library, as whole processes run back to back.
//!
//! `cargo bench --bench speed -- [SECTION...]`; see docs/performance.md.

mod fast;
mod features;
mod peers;
mod process;
mod release;
mod scale;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
type Section = fn() -> Outcome;

const SECTIONS: &[(&str, Section)] = &[
    ("caminos", peers::caminos),
    ("simgrid", peers::simgrid),
    ("release", release::compare),
    ("fast", fast::against_packets),
    ("routings", features::routings),
    ("policies", features::policies),
    ("collectives", features::collectives),
    ("statistics", features::statistics),
    ("shapes", scale::shapes),
    ("sizes", scale::sizes),
    ("graphs", scale::graphs),
    ("threads", scale::threads),
    ("studies", scale::studies),
];

fn main() -> Outcome {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if let Some(("--library", case)) =
        words.split_first().map(|(first, rest)| (first.as_str(), rest))
    {
        return process::replay_in_library(case);
    }
    if let Some(unknown) = words.iter().find(|word| SECTIONS.iter().all(|(name, _)| name != word)) {
        return Err(tracewind::workload::UnknownName::new(
            "section",
            unknown,
            SECTIONS.iter().map(|section| section.0),
        )
        .to_string()
        .into());
    }
    for (name, section) in SECTIONS
        .iter()
        .filter(|(name, _)| words.is_empty() || words.iter().any(|word| word == name))
    {
        println!("\n== {name}");
        section()?;
    }
    Ok(())
}
