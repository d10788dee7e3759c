// The page: first the answer, then the reasons. Users' text enters it only as text nodes.

// The most bars in a figure of the ranking.
const MOST_BARS = 40;
const MOST_CURVES = 24;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

const paragraph = (className, text) => element("p", { className }, text);
const sideBySide = (cards) => element("div", { className: "row" }, cards);
const section = (title, aside, cards) =>
  cards.length ? element("section", {}, element("h2", {}, title), paragraph("aside", aside), sideBySide(cards)) : null;

// A column is its heading, a function from a row to its cell, and whether it holds words. Empty ones are left out.
function table(rows, columns) {
  const shown = columns.filter(([, cell]) => rows.some((row) => cell(row)));
  const cells = (tag, content) => element("tr", {}, shown.map((column) => element(tag, { className: column[2] ? "word" : "" }, content(column))));
  return element("table", {}, cells("th", ([heading]) => heading), rows.map((row) => cells("td", ([, cell]) => cell(row))));
}

const withInterval = (format, value, low, high) =>
  low == null ? format(value) : element("span", {}, format(value), element("small", {}, ` [${format(low)}, ${format(high)}]`));
const distinct = (values) => [...new Set(values)];
const card = (title, ...content) => element("figure", { className: "card" }, element("figcaption", {}, title), content);

function verdict([best, ...others], failed) {
  if (!best) return "No run of this case finished.";
  const took = time(best.completion_time_ns);
  const other = others.find((row) => row.label === row.baseline) ?? others.at(-1);
  if (!other) return `It completes in ${took} under ${best.label}.`;
  const close = others.filter((row) => row.within_noise_of_best).length;
  const noise = close ? ` ${close} of the others ${close > 1 ? "are" : "is"} within noise of it.` : "";
  const failures = failed ? ` ${failed} ${failed > 1 ? "runs" : "run"} failed.` : "";
  return `Fastest is ${best.label}, in ${took}; ${other.label} takes ${decimal(other.ratio_to_best)} times as long.${noise}${failures}`;
}

// The machines of some rows, and the settings that all runs were given.
function setting(data, rows) {
  const machines = distinct(rows.filter((row) => row.topology).map((row) => (row.machine && !row.topology.startsWith(`${row.machine} `) ? `${row.machine}, a ${row.topology}` : row.topology)));
  const more = machines.length > 4 ? `; and ${machines.length - 4} more` : "";
  const settings = data.settings.length ? ` Settings: ${data.settings.join(", ")}.` : "";
  return paragraph("aside", `${machines.length > 1 ? "Machines" : "Machine"}: ${machines.slice(0, 4).join("; ")}${more}.${settings}`);
}

// The ranking over all workloads, and what its machines are built of.
function showOverall(data) {
  const { overall } = data;
  const workloads = largest(overall.map((row) => row.workloads));
  const hasMachines = distinct(overall.map((row) => `${row.topology} ${row.nics}`)).length > 1 || overall.some((row) => row.cost != null);
  const isRanked = workloads > 1 && overall.length > 1;
  const when = (wanted, columns) => (wanted ? columns : []);
  const worst = (row) => (row.place ? `${decimal(row.worst_ratio)} on ${mixName(row.worst_workload)}` : "did not finish them all");
  const parts = { nodes: "nodes", switches: "switches", nics: "NICs", node_cables: "node cables", local_cables: "local cables", global_cables: "global cables", cost: "cost" };
  // Without a ranking, the policies of one machine would only repeat its parts.
  const machineOf = (row) => [row.machine, row.topology, ...Object.keys(parts).map((column) => row[column])].join();
  const machines = [...new Map(overall.map((row) => [machineOf(row), row])).values()];
  const byName = !isRanked && distinct(machines.map((row) => row.machine)).length === machines.length;
  const ranking = table(isRanked ? overall : machines, [
    byName ? ["machine", (row) => row.machine, true] : ["machine and policy", (row) => row.label, true],
    ...when(isRanked, [
      ["geometric mean", (row) => withInterval(time, row.completion_time_ns, ...interval(row))],
      ["vs best", (row) => withInterval(decimal, row.ratio_to_best, row.ratio_low, row.ratio_high)],
      ["worst case", worst, true],
      ...when(overall.some((row) => row.failed), [["failed runs", (row) => count(row.failed)]]),
    ]),
    ...when(hasMachines, Object.entries(parts).map(([column, heading]) => [heading, (row) => count(row[column])])),
  ]);
  const [best, second] = overall;
  const isClear = second?.ratio_to_best > 1.005 && (second.ratio_low ?? Infinity) > 1;
  const lead = isClear ? `${best.label} is fastest; ${second.label} takes ${decimal(second.ratio_to_best)} times as long.` : `${best?.label} is first, but not clearly ahead of ${second?.label}.`;
  const cards = [element("div", { className: "card" }, ranking)];
  if (!isRanked) return fill("parts", section("What the machines are built of", "", when(hasMachines, cards)));
  fill(
    "overall",
    second.place && paragraph("lead", `Over all ${workloads} workloads, ${lead}`),
    setting(data, overall),
    paragraph("aside", "Geometric means by the workloads' weights, with 95% intervals where there are several seeds. The worst case is against the fastest on that workload."),
    sideBySide(cards),
    element("h2", {}, "Workload by workload"),
  );
}

// For each varied setting that is a number, the workload's completion time along it.
function settingCurves(data, workload) {
  const rows = data.summary.filter((row) => row.workload === workload && row.completion_time_ns != null);
  const keys = ["machine", "variant", "routing", "queueing", "congestion", "placement", "model", ...Object.keys(data.summary[0]).filter((key) => key.includes("."))];
  return data.axes.filter(({ key }) => distinct(rows.map((row) => row[key])).length > 1).map((varied) => {
    const others = keys.filter((key) => key !== varied.key && distinct(rows.map((row) => row[key])).length > 1);
    const name = (row) => others.map((key) => (key.includes(".") ? `${key}=${row[key]}` : row[key])).join(" + ") || row.routing;
    const curves = [...Map.groupBy(rows, name)];
    const some = curves.length > MOST_CURVES ? `, the first ${MOST_CURVES} of ${curves.length} curves` : "";
    const subject = mixName(workload);
    return figure(`Completion time against ${varied.key}${some}`, 340, settingFigure(varied, curves.slice(0, MOST_CURVES)), null, subject);
  });
}

function showCase(data, number) {
  const rows = data.summary.filter((row) => row.case === number);
  const finished = rows.filter((row) => row.completion_time_ns != null);
  const detailed = finished.filter((row) => data.details[row.first_run]);
  const second = detailed.slice(1).find((row) => row.label === row.baseline) ?? detailed.at(-1);
  const view = { picked: new Set([detailed[0], second]), measure: 0 };
  page.subject = mixName(rows[0].case_name);
  const run = (row) => {
    const { routers = [], nodes = [] } = data.names[row.topology] ?? {};
    const end = (end) => (end < 0 ? (nodes[-1 - end] ?? `node ${-1 - end}`) : (routers[end] ?? `router ${end}`));
    const linkEnds = ([from, port, to]) => [`${end(from)}, port ${port}`, end(to)];
    return { name: row.label, index: detailed.indexOf(row), linkEnds, ...data.details[row.first_run] };
  };
  const update = () => {
    const runs = detailed.filter((row) => view.picked.has(row)).map(run);
    fill("reasons", runs.length ? reasons(data, runs, view, update) : paragraph("aside", "Tick runs in the table to set them side by side."));
  };
  const tick = (row) =>
    finished.includes(row) &&
    element("input", {
      type: "checkbox", disabled: !detailed.includes(row), checked: view.picked.has(row), ariaLabel: `Show ${row.label} below`,
      onchange: ({ target }) => (view.picked[target.checked ? "add" : "delete"](row), update()),
    });

  const cases = new Map(data.summary.map((row) => [row.case, row.case_name]));
  const options = [...cases].map(([value, name]) => element("option", { value, selected: value === number }, mixName(name)));
  const chooser = element("select", { id: "case", ariaLabel: "Case", onchange: ({ target }) => (location.hash = `case=${target.value}`) }, options);
  const isShared = rows.some((row) => row.slowdown != null && row.slowdown !== 1) || detailed.some((row) => run(row).jobs.length > 1);
  const noise = (row) => [row.within_noise_of_best && "the best", row.within_noise && "the baseline"].filter(Boolean).join(" and ");
  const seeds = largest(rows.map((row) => row.seeds));
  const ranking = table(rows, [
    ["show", tick, true],
    ["policy", (row) => row.label, true],
    ["completion time", (row) => withInterval(time, row.completion_time_ns, ...interval(row))],
    ["vs best", (row) => decimal(row.ratio_to_best)],
    ["speed-up", (row) => withInterval(decimal, row.speedup, row.label === row.baseline ? null : row.speedup_low, row.speedup_high)],
    ["within noise of", noise, true],
    ["slowdown", (row) => (isShared ? decimal(row.slowdown) : "")],
    ["communication", (row) => percent(row.communication_share)],
    ["non-minimal", (row) => percent(row.nonminimal_share)],
    ["failed runs", (row) => (row.failed ? `${row.failed}` : "")],
  ]);
  const bars = finished.slice(0, MOST_BARS);
  const paths = bars.filter((row) => row.critical_compute_ns != null);
  const height = 72 + barHeight(bars.map((row) => row.label)) * bars.length;
  const some = bars.length < finished.length ? `, the fastest ${MOST_BARS}` : "";
  fill(
    "answer",
    cases.size > 1 && chooser,
    paragraph("lead", data.noWinner[number] ?? verdict(finished, rows.reduce((sum, row) => sum + row.failed, 0))),
    (data.remarks[number] ?? []).filter((remark) => remark !== data.noWinner[number]).map((remark) => paragraph("", remark.replace(/(\.\d\d) us\b/g, "$1 µs"))),
    setting(data, rows),
    rows.length > 1 && paragraph("aside", `Speed-ups are on the baseline, ${rows[0].baseline}.`),
    detailed.length < finished.length &&
      paragraph("aside", `The page has detail for ${Object.keys(data.details).length} runs, winners and baselines first, so some boxes cannot be ticked. The tables beside it have every run.`),
    seeds > 1 && paragraph("aside", `Means of ${seeds} seeds, with 95% intervals. The sections below the ranking show the first seed.`),
    sideBySide([element("div", { className: "card", id: "ranking" }, ranking)]),
    sideBySide([
      bars.length > 1 && figure(`Completion time${some}`, height, rankingFigure(bars)),
      paths.length > 0 && figure(`Critical path${some}`, height, pathFigure(paths, data.pathParts)),
    ]),
    sideBySide(settingCurves(data, rows[0].workload)),
  );
  update();
}

function reasons(data, runs, view, update) {
  const { measure } = view;
  const longest = largest(runs.map((run) => run.row.completion_time_ns)) || 1;
  const longestRank = largest(runs.flatMap(({ activity: { spans, series } }) => spans.map((_, at) => series.reduce((sum, it) => sum + it.ns[at], 0))));
  const drawn = runs.filter((run) => run.picture);
  const loaded = runs.filter((run) => run.load.length);
  // All runs share one scale, which ends at the hottest link of any.
  const hottest = Math.max(1, Math.round(1000 * largest(drawn.map((run) => run.hottest[measure][0]?.load[measure]))));
  const heaviest = largest(loaded.flatMap((run) => run.load.map((row) => [row.utilisation, row.stalled_share][measure]))) * 1.08 || 0.01;
  const choice = (name, at) =>
    element("label", {}, element("input", { id: `measure-${name}`, type: "radio", name: "measure", checked: at === measure, onchange: () => ((view.measure = at), update()) }), ` time ${name}`);
  const links = (run) =>
    run.hottest[measure].length
      ? table(run.hottest[measure], [
          ["from", (link) => run.linkEnds(link.ends)[0], true],
          ["to", (link) => run.linkEnds(link.ends)[1], true],
          ["class", (link) => link.class + (link.slow ? ", slow" : ""), true],
          ...MEASURES.map((name, at) => [name, (link) => percent(link.load[at])]),
        ])
      : paragraph("aside", `No link was ${MEASURES[measure]}.`);
  const matrices = data.traffic.flatMap((matrix) => {
    const job = runs[0].jobs.find((it) => it.workload === matrix.workload);
    return job ? [figure(`Bytes between the ranks of ${matrix.workload}`, 440, trafficFigure(matrix, job.ranks))] : [];
  });
  const timed = runs.filter((run) => run.latency.length);

  const { jobs } = runs[0];
  const unfinished = runs.some((run) => run.jobs.some((job) => !job.passes)) ? " A background job that made no whole pass before the others ended has no time to compare." : "";
  const longestCall = largest(runs.flatMap((run) => run.calls.map((call) => call.time_ns))) || 1;
  const calls = (run) =>
    figure(`The costliest calls under ${run.name}`, 72 + run.calls.length * barHeight(run.calls.map((call) => callName(call, jobs.length > 1))), callsFigure(run, longestCall));

  return [
    section("Job slowdowns", `Each job's time beside the others, over its time alone on the same nodes.${unfinished}`,
      jobs.length > 1 ? [figure("Slowdown", 86 + jobs.length * Math.max(barHeight(jobs.map(jobName)), 16 + 20 * runs.length), slowdownFigure(runs))] : []),
    section("Which calls cost most", "A peer is late as far as it had more to compute. A faster network would not remove that wait.",
      runs.filter((run) => run.calls.length).map(calls)),
    section("Where the network was loaded", ["Show for each link its ", ...MEASURES.map(choice), "A link is stalled while it is idle for want of credit."],
      drawn.map((run) => figure(`Time ${MEASURES[measure]} by link under ${run.name}`, 440, topologyFigure(run, measure, hottest), `A ${run.row.topology}. ${run.picture.caption}`))),
    section("The hottest links", "Each direction of a cable is one link.", drawn.map((run) => card(run.name, links(run)))),
    section("Load over time", "The mean over all links of a class.",
      loaded.map((run) => figure(`Load under ${run.name}`, 280, loadFigure(run, measure, longest, heaviest)))),
    section("What the ranks did", "Time by activity. In a large job a bar is the mean of consecutive ranks.",
      runs.map((run) => figure(`The ranks' activities under ${run.name}`, 300, activityFigure(run, longestRank || 1)))),
    section("Messages", "Latency runs from a message's issue to its delivery. A matrix has the bytes of all messages, with collectives as in the workload's first run, were each rank alone on its node.",
      [...(timed.length ? [figure("Latency distribution", 440, latencyFigure(timed))] : []), ...matrices]),
  ];
}

function showCurves(data) {
  const points = data.curve;
  const curves = [...new Set(points.map((row) => row.run))].map((run) => points.filter((row) => row.run === run));
  const ranked = curves.map((rows) => rows[0]).sort((a, b) => b.saturation_load - a.saturation_load);
  const picked = new Set(ranked.slice(0, COLOURS.length).map((row) => row.run));
  const update = () => {
    const shown = curves.filter((rows) => picked.has(rows[0].run));
    if (!shown.length) return fill("reasons", paragraph("aside", "Tick curves in the table to draw them."));
    fill("reasons", [
      section("Latency against load", "A curve ends at its last load below saturation, which a dashed line marks.",
        shown.flat().some((row) => !row.saturated)
          ? [figure("Mean latency", 360, curveFigure(shown, "latency_mean_ns")), figure("99th percentile of latency", 360, curveFigure(shown, "latency_p99_ns"))]
          : [card("No latency to show", paragraph("aside", "Every load is saturated, where latency grows without bound. Measure lower loads."))]),
      section("Throughput", "What the network delivered of the load on offer. Hollow points are saturated.", [figure("Accepted load", 360, curveFigure(shown, "accepted_load"))]),
    ]);
  };
  const tick = ({ run, label }) =>
    element("input", {
      type: "checkbox", checked: picked.has(run), ariaLabel: `Show ${label} below`,
      onchange: ({ target }) => (picked[target.checked ? "add" : "delete"](run), update()),
    });
  const ranking = table(ranked, [
    ["show", tick, true],
    ["policy", (row) => row.label, true],
    ["machine", (row) => row.topology, true],
    ["saturation load", (row) => decimal(row.saturation_load)],
  ]);
  const [{ label, saturation_load: load }] = ranked;
  const saturation = `${ranked.length > 1 ? "The highest saturation is that of" : "Saturation under"} ${label}: ${decimal(load)} of the link rate.`;
  fill(
    "answer",
    load != null && paragraph("lead", load === 1 ? `No load saturates the network under ${label}.` : saturation),
    setting(data, ranked),
    sideBySide([element("div", { className: "card", id: "ranking" }, ranking)]),
  );
  update();
}

function showSensitivity(data) {
  const { sensitivity, tolerance } = data;
  const of = (quantity) => sensitivity.filter((row) => row.quantity === quantity);
  const tolerated = table(tolerance, [
    ["cost", (row) => percent(row.cost)],
    ["added latency", (row) => time(row.added_latency_ns) || "not reached"],
    ["bandwidth lost", (row) => percent(row.bandwidth_loss) || "not reached"],
  ]);
  fill(
    "answer",
    paragraph("lead", `It completes in ${time(sensitivity[0].completion_time_ns)}. Each change below, by itself, costs that share of the time.`),
    setting(data, tolerance),
    sideBySide([element("div", { className: "card", id: "ranking" }, tolerated)]),
    sideBySide([
      figure("Completion time against added latency", 360, sensitivityFigure(of("latency"), tolerance, "added_latency_ns")),
      figure("Completion time against bandwidth", 360, sensitivityFigure(of("bandwidth"), tolerance, "bandwidth_loss")),
    ]),
  );
}

addEventListener("DOMContentLoaded", () => {
  const data = JSON.parse(document.getElementById("data").textContent);
  document.title = `${data.title} · Tracewind`;
  fill("title", data.title);
  page.subject = data.title;
  if (data.curve) showCurves(data);
  else if (data.sensitivity) showSensitivity(data);
  else {
    // The address holds the case, so that a reload or a link keeps it.
    const showChosen = () => showCase(data, data.summary.find((row) => location.hash === `#case=${row.case}`)?.case ?? 0);
    addEventListener("hashchange", showChosen);
    showOverall(data);
    showChosen();
  }
  const notes = [...(data.failures ?? []).map(([run, cause]) => `run ${run} failed: ${cause}`), ...data.notes];
  if (notes.length) fill("notes", element("h2", {}, "Notes"), element("ul", {}, notes.map((note) => element("li", {}, note))));
});
