//! Sets saturation throughputs beside closed forms and published results, on machines too large for the tests.
//!
//! `cargo bench --bench validation -- [dragonfly] [hyperx]`; see docs/validation.md.

use tracewind::sim::{Preset, Settings, Sweep};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const HYPERX_ROUTINGS: [&str; 6] = ["dor", "valiant", "ugal", "clos-ad", "dimwar", "omniwar"];

/// McDonald et al., SC 2019, figure 6g, in percent. Two cells are the link-load bounds: the figure shows
/// 0 for DOR under DCR, and 12 for DimWAR, which is twice its bound and twice the paper's own curve.
const PUBLISHED: [(&str, [f64; 6]); 6] = [
    ("uniform", [94.0, 48.0, 94.0, 94.0, 94.0, 98.0]),
    ("bit-complement", [12.0, 48.0, 40.0, 42.0, 50.0, 50.0]),
    ("urb,dim=0", [12.0, 48.0, 46.0, 48.0, 50.0, 48.0]),
    ("urb,dim=1", [12.0, 48.0, 12.0, 12.0, 50.0, 48.0]),
    ("s2", [24.0, 48.0, 52.0, 92.0, 98.0, 98.0]),
    ("dcr", [1.56, 48.0, 24.0, 20.0, 6.25, 50.0]),
];

fn saturation(settings: Settings, pattern: &str, nodes: u32) -> Outcome<f64> {
    Ok(Sweep::new(&settings, pattern, nodes)?
        .saturation(std::thread::available_parallelism()?.get())?)
}

fn dragonfly() -> Outcome {
    println!("| Routing | Links | Shift | Bound | Tracewind | Share |\n|---|---|---|---|---|---|");
    for (routing, arrangement, groups, bound) in [
        ("minimal", "palmtree", 4, 1.0 / 32.0),
        ("valiant-group", "palmtree", 1, 31.0 / 64.0),
        ("valiant-group", "palmtree", 4, 31.0 / 160.0),
        ("valiant-group", "circulant", 4, 31.0 / 96.0),
        ("valiant", "palmtree", 4, 31.0 / 64.0),
    ] {
        let settings = Settings::default()
            .with("routing", routing)?
            .with("topology.arrangement", arrangement)?;
        let load = saturation(settings, &format!("adversarial,groups={groups}"), 1056)?;
        println!(
            "| `{routing}` | {arrangement} | {groups} | {bound:.4} | {load:.4} | {:.0}% |",
            100.0 * load / bound
        );
    }
    Ok(())
}

/// Each cell is ours, then the published one.
fn hyperx() -> Outcome {
    println!("| | `{}` |\n|---|---|---|---|---|---|---|", HYPERX_ROUTINGS.join("` | `"));
    for (pattern, published) in PUBLISHED {
        print!("| `{pattern}` |");
        for (routing, published) in HYPERX_ROUTINGS.into_iter().zip(published) {
            print!(
                " {:.1} ({published}) |",
                100.0
                    * saturation(
                        Preset::HyperX.settings().with("routing", routing)?,
                        pattern,
                        4096
                    )?
            );
        }
        println!();
    }
    Ok(())
}

fn main() -> Outcome {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let wanted = |name: &str| words.is_empty() || words.iter().any(|word| word == name);
    if wanted("dragonfly") {
        dragonfly()?;
    }
    if wanted("hyperx") {
        hyperx()?;
    }
    Ok(())
}
