//! The report: one HTML file, made from the tables in a results folder.
//!
//! Everything is reduced here to what a screen can show, so the page's size does not follow the machine's.

mod activity;
mod axes;
mod links;
mod picture;

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use tracewind_sim::Shape;

use crate::error::{Result, refuse};
use crate::results::{Kind, PATH_PARTS, REPORT, Tables, ids, json_rows, why_no_winner, write_file};

/// The most runs that the page can show in detail. The ranking has them all.
const DETAILED: usize = 40;

const PAGE: &str = concat!(
    include_str!("report/page.html"),
    "<style>\n",
    include_str!("report/page.css"),
    "</style>\n<script>\n",
    include_str!("../vendor/echarts/echarts.min.js"),
    "\n</script>\n<script>\n",
    include_str!("report/names.js"),
    include_str!("report/figures.js"),
    include_str!("report/charts.js"),
    include_str!("report/page.js"),
    "</script>\n",
);

/// Writes `report.html` into a folder of results, and returns its path.
pub fn write_report(folder: &Path) -> Result<PathBuf> {
    let (page, path) = (report_page(&Tables::open(folder)?)?, folder.join(REPORT));
    write_file(&path, |file| file.write_all(page.as_bytes()))?;
    Ok(path)
}

/// The text of that page.
pub fn report_page(saved: &Tables) -> Result<String> {
    let mut data = match saved.manifest.kind {
        Kind::Study => study(saved)?,
        Kind::Curve => json!({"curve": json_rows(&saved.table("curve")?)}),
        Kind::Sensitivity => json!({
            "sensitivity": json_rows(&saved.table("sensitivity")?),
            "tolerance": json_rows(&saved.table("tolerance")?),
        }),
        Kind::Inspection => {
            refuse!("the folder holds no replay, only what `inspect` wrote of {}", saved.title())
        }
    };
    data["title"] = json!(saved.manifest.title);
    data["settings"] = json!(saved.manifest.settings);
    data["notes"] = json!(saved.manifest.notes);
    // Without a `<`, no name can end the element that holds the data.
    let data = data.to_string().replace('<', "\\u003c");
    Ok(format!("{PAGE}<script id=\"data\" type=\"application/json\">{data}</script>\n</html>\n"))
}

fn study(saved: &Tables) -> Result<Value> {
    let (summary, runs) = (json_rows(&saved.table("summary")?), json_rows(&saved.table("runs")?));
    // Each case's winner and baseline come first, so that a large study has some detail for all.
    let mut entries: Vec<_> = summary.iter().collect();
    let field = |row: &Map<String, Value>, name: &str| row.get(name).cloned().unwrap_or_default();
    entries.sort_by_key(|row| {
        if row.get("label") == row.get("baseline") { Some(1) } else { field(row, "place").as_u64() }
    });
    let first_runs = entries.iter().map(|row| field(row, "first_run"));
    let chosen = first_runs
        .filter_map(|run| {
            runs.binary_search_by_key(&run.as_u64(), |row| field(row, "run").as_u64()).ok()
        })
        .map(|at| &runs[at]);
    let chosen = chosen.filter(|row| field(row, "status") == "ok").take(DETAILED);

    let tables = ["jobs", "load", "latency", "switches", "ranks", "links"]
        .map(|name| RunRows::new(saved, name));
    let [jobs, load, latency, switches, ranks, links] = tables;
    let (small, ranks, links) = ([jobs?, load?, latency?, switches?], ranks?, links?);
    let (calls, mut names) = (json_rows(&saved.later_table("costliest_calls")?), Map::new());
    let (mut details, mut workloads) = (Map::new(), HashSet::new());
    for row in chosen {
        let run = field(row, "run").as_u64().unwrap_or_default() as u32;
        let mut detail = json!({"row": row});
        for table in &small {
            detail[table.name] = saved
                .read(table.name, Some(table.of(run)), None, |rows| Ok(json_rows(&rows).into()))?;
        }
        detail["activity"] =
            saved.read("ranks", Some(ranks.of(run)), None, |ranks| activity::by_rank(&ranks))?;
        let end = field(row, "completion_time_ns").as_f64().unwrap_or_default();
        let links = saved.read("links", Some(links.of(run)), Some(&links::COLUMNS), |table| {
            links::read(&table, end)
        })?;
        let shape = field(row, "topology")
            .as_str()
            .and_then(|topology| saved.manifest.shapes.get(topology));
        detail["picture"] =
            json!(shape.filter(|_| !links.is_empty()).map(|shape| picture::draw(shape, &links)));
        if let Some(Shape::Graph { routers, nodes, .. }) = shape {
            let topology = field(row, "topology").as_str().unwrap_or_default().to_owned();
            names.entry(topology).or_insert_with(|| json!({"routers": routers, "nodes": nodes}));
        }
        detail["calls"] = calls.iter().filter(|call| field(call, "run") == run).cloned().collect();
        detail["hottest"] = links::hottest(&links);
        workloads.extend(
            detail["jobs"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|job| job["workload"].as_str().map(str::to_owned)),
        );
        details.insert(run.to_string(), detail);
    }

    let failures = runs.iter().filter(|row| field(row, "status") != "ok");
    let cases = summary.chunk_by(|a, b| a.get("case") == b.get("case"));
    Ok(json!({
        "noWinner": cases.map(why_no_winner).collect::<Vec<_>>(),
        "axes": axes::numeric(&summary),
        "summary": summary,
        "overall": json_rows(&saved.later_table("overall")?),
        "names": names,
        "remarks": saved.manifest.remarks,
        "pathParts": PATH_PARTS,
        "details": details,
        "failures": failures.map(|row| [field(row, "run"), field(row, "error")]).collect::<Vec<_>>(),
        "traffic": saved.read("traffic", None, None, |table| activity::traffic(&table, &workloads))?,
    }))
}

/// Finds one run's rows in a table, which is ordered by run, so that a large table is never read whole.
struct RunRows {
    name: &'static str,
    /// Each run that has rows, with how many.
    counts: Vec<(Option<u32>, usize)>,
}

impl RunRows {
    fn new(saved: &Tables, name: &'static str) -> Result<Self> {
        saved.read(name, None, Some(&["run"]), |table| {
            let runs = ids(&table, "run")?;
            let counts = runs.chunk_by(|a, b| a == b).map(|rows| (rows[0], rows.len()));
            Ok(Self { name, counts: counts.collect() })
        })
    }

    fn of(&self, run: u32) -> Range<usize> {
        let up_to = |last: Option<u32>| {
            self.counts.iter().filter(|&&(own, _)| own <= last).map(|&(_, rows)| rows).sum()
        };
        up_to(run.checked_sub(1))..up_to(Some(run))
    }
}
