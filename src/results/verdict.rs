//! Whether a case of the summary has a winner. The command and the report both ask here.

use serde_json::{Map, Value};

/// Times closer than this are a tie.
const TIE: f64 = 0.005;

/// Whether a row of the summary ties with the `best`. The wait for a job's start is no part of what they compete for.
pub(crate) fn ties(best: &Map<String, Value>, other: &Map<String, Value>) -> bool {
    let [best, other, start] =
        [(best, "completion_time_ns"), (other, "completion_time_ns"), (best, "critical_start_ns")]
            .map(|(row, name)| number(row, name).unwrap_or_default());
    other - best <= TIE * (best - start).max(0.0)
}

fn number(row: &Map<String, Value>, name: &str) -> Option<f64> {
    row.get(name).and_then(Value::as_f64)
}

/// Why a case has no winner, if it compares something and has none. `rows` are its rows of the summary.
pub fn why_no_winner(rows: &[Map<String, Value>]) -> Option<String> {
    let finished: Vec<_> =
        rows.iter().filter(|row| number(row, "completion_time_ns").is_some()).collect();
    let failed: f64 = rows.iter().filter_map(|row| number(row, "failed")).sum();
    let (best, worst) = match finished[..] {
        [best, .., worst] => (best, worst),
        [only] if rows.len() > 1 => {
            return Some(format!("No winner: only {} finished.", only.get("label")?.as_str()?));
        }
        _ => return None,
    };
    let time = |row| number(row, "completion_time_ns").unwrap_or_default();
    let is_tie = ties(best, worst);
    let only_routings = finished.iter().all(|row| row.get("label") == row.get("routing"));
    // A packet that stays on its router makes one hop. The ideal model's messages are no packets.
    let stays_local = finished.iter().all(|row| {
        row.get("model").is_some_and(|model| model != "ideal")
            && number(row, "packet_hops").is_some_and(|hops| Some(hops) == number(row, "packets"))
    });
    let is_noise = |row: &&Map<_, _>| row.get("within_noise_of_best") == Some(&true.into());

    let who = if failed > 0.0 { "those that finished" } else { "all" };
    let routings_differ = finished.iter().any(|row| row.get("routing") != best.get("routing"));
    let cause = if stays_local && (is_tie && routings_differ || only_routings) {
        let is_spread = best.get("placement").is_some_and(|placement| placement == "random");
        let advice = if is_spread {
            "more ranks, or fewer ranks on a node"
        } else {
            "more ranks, fewer ranks on a node, or `--placement random` if other switches have nodes to spare"
        };
        format!("no packet crosses between routers, so there is no route to choose. Use {advice}")
    } else if is_tie {
        let queueing = number(worst, "critical_queueing_ns").filter(|_| time(worst) > 0.0);
        let share = queueing.map(|queueing| {
            let percent = 100.0 * queueing / time(worst);
            format!(". Queueing in the network is {percent:.1}% of the critical path")
        });
        format!("{who} tie to within {}%{}", TIE * 100.0, share.unwrap_or_default())
    } else if finished[1..].iter().all(is_noise) {
        format!("{who} are within noise of the fastest. More seeds may tell them apart")
    } else {
        return None;
    };
    let failures = match failed {
        0.0 => String::new(),
        1.0 => " 1 run failed.".to_owned(),
        _ => format!(" {failed} runs failed."),
    };
    Some(format!("No winner: {cause}.{failures}"))
}
