// The page: first the answer, then the reasons. Users' text enters it only as text nodes.

// The most bars in a figure of the ranking.
const MOST_BARS = 40;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

const paragraph = (className, text) => element("p", { className }, text);
const sideBySide = (cards) => element("div", { className: "row" }, cards);
const section = (title, aside, cards) =>
  cards.length ? element("section", {}, element("h2", {}, title), paragraph("aside", aside), sideBySide(cards)) : null;

// A chart is drawn once its place on the page has a size.
const sizes = new ResizeObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.target.isConnected)) {
    const chart = echarts.getInstanceByDom(target);
    if (chart) chart.resize();
    else echarts.init(target).setOption(target.options);
  }
});

function fill(id, ...children) {
  const place = document.getElementById(id);
  for (const old of place.querySelectorAll(".chart")) {
    sizes.unobserve(old);
    echarts.dispose(old);
  }
  place.replaceChildren(...children.flat().filter(Boolean));
}

function saveSvg(title, { options, clientWidth: width, clientHeight: height }) {
  const chart = echarts.init(null, null, { renderer: "svg", ssr: true, width, height });
  chart.setOption(options);
  const href = URL.createObjectURL(new Blob([chart.renderToSVGString()], { type: "image/svg+xml" }));
  chart.dispose();
  element("a", { href, download: `${title}.svg` }).click();
}

function figure(title, height, options, aside) {
  const chart = element("div", { className: "chart", style: `height: ${height}px`, options });
  sizes.observe(chart);
  const save = element("button", { onclick: () => saveSvg(title, chart) }, "Save SVG");
  return element("figure", { className: "card" }, element("figcaption", {}, title, save), aside && paragraph("aside", aside), chart);
}

// A column is its heading, a function from a row to its cell, and whether it holds words. Empty ones are left out.
function table(rows, columns) {
  const shown = columns.filter(([, cell]) => rows.some((row) => cell(row)));
  const line = (tag, content) => element("tr", {}, shown.map((column) => element(tag, { className: column[2] ? "word" : "" }, content(column))));
  return element("table", {}, line("th", ([heading]) => heading), rows.map((row) => line("td", ([, cell]) => cell(row))));
}

const withInterval = (format, value, low, high) => format(value) + (low == null ? "" : ` [${format(low)}, ${format(high)}]`);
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

function showCase(data, number) {
  const rows = data.summary.filter((row) => row.case === number);
  const finished = rows.filter((row) => row.completion_time_ns != null);
  const detailed = finished.filter((row) => data.details[row.first_run]);
  const second = detailed.slice(1).find((row) => row.label === row.baseline) ?? detailed.at(-1);
  const view = { picked: new Set([detailed[0], second]), measure: 0 };
  const update = () => {
    const runs = detailed.filter((row) => view.picked.has(row)).map((row) => ({ name: row.label, ...data.details[row.first_run] }));
    fill("reasons", runs.length ? reasons(data, runs, view, update) : paragraph("aside", "Tick runs in the table to set them side by side."));
  };
  const tick = (row) =>
    detailed.includes(row) &&
    element("input", {
      type: "checkbox", checked: view.picked.has(row), ariaLabel: `Show ${row.label} below`,
      onchange: ({ target }) => (view.picked[target.checked ? "add" : "delete"](row), update()),
    });

  const cases = new Map(data.summary.map((row) => [row.case, row.case_name]));
  const options = [...cases].map(([value, name]) => element("option", { value, selected: value === number }, name));
  const chooser = element("select", { ariaLabel: "Case", onchange: ({ target }) => showCase(data, +target.value) }, options);
  const seeds = largest(rows.map((row) => row.seeds));
  const ranking = table(rows, [
    ["show", tick, true],
    ["policy", (row) => row.label, true],
    ["completion time", (row) => withInterval(time, row.completion_time_ns, row.completion_time_low_ns, row.completion_time_high_ns)],
    ["vs best", (row) => decimal(row.ratio_to_best)],
    [`speed-up on ${rows[0].baseline}`, (row) => withInterval(decimal, row.speedup, row.label === row.baseline ? null : row.speedup_low, row.speedup_high)],
    ["", (row) => (row.within_noise ? "within noise" : ""), true],
    ["communication", (row) => percent(row.communication_share)],
    ["non-minimal", (row) => percent(row.nonminimal_share)],
    ["failed runs", (row) => (row.failed ? `${row.failed}` : "")],
  ]);
  const bars = finished.slice(0, MOST_BARS);
  const paths = bars.filter((row) => row.critical_compute_ns != null);
  const height = 96 + 26 * bars.length;
  const some = bars.length < finished.length ? `, the fastest ${MOST_BARS}` : "";
  fill(
    "answer",
    cases.size > 1 && chooser,
    paragraph("lead", data.noWinner[number] ?? verdict(finished, rows.reduce((sum, row) => sum + row.failed, 0))),
    (data.remarks[number] ?? []).filter((remark) => remark !== data.noWinner[number]).map((remark) => paragraph("", remark.replace(/(\.\d\d) us\b/g, "$1 µs"))),
    seeds > 1 && paragraph("aside", `Means of ${seeds} seeds, with 95% intervals. The sections below the ranking show the first seed.`),
    sideBySide([element("div", { className: "card", id: "ranking" }, ranking)]),
    sideBySide([
      bars.length > 1 && figure(`Completion time${some}`, height, rankingFigure(bars)),
      paths.length > 0 && figure(`Critical path${some}`, height, pathFigure(paths, data.pathParts)),
    ]),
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
    element("label", {}, element("input", { type: "radio", name: "measure", checked: at === measure, onchange: () => ((view.measure = at), update()) }), ` time ${name}`);
  const links = (run) =>
    run.hottest[measure].length
      ? table(run.hottest[measure], [
          ["from", (link) => `${link.from}, port ${link.port}`, true],
          ["to", (link) => link.to, true],
          ["class", (link) => link.class + (link.slow ? ", slow" : ""), true],
          ...MEASURES.map((name, at) => [name, (link) => percent(link.load[at])]),
        ])
      : paragraph("aside", `No link was ${MEASURES[measure]}.`);
  const matrices = data.traffic.flatMap((matrix) => {
    const job = runs[0].jobs.find((it) => it.workload === matrix.workload);
    return job ? [figure(matrix.workload, 440, trafficFigure(matrix, job.ranks))] : [];
  });
  const timed = runs.filter((run) => run.latency.length);

  return [
    section("Job slowdowns", "Each job's time beside the others, over its time alone on the same nodes.",
      runs[0].jobs.length > 1 ? [figure("Slowdown", 110 + runs[0].jobs.length * (16 + 20 * runs.length), slowdownFigure(runs))] : []),
    section("Where the network was loaded", ["Show for each link its ", ...MEASURES.map(choice), "A link is stalled while it is idle for want of credit."],
      drawn.map((run) => figure(run.name, 440, topologyFigure(run.picture, measure, hottest), `A ${run.row.topology}. ${run.picture.caption}`))),
    section("The hottest links", "Each direction of a cable is one link.", drawn.map((run) => card(run.name, links(run)))),
    section("Load over time", "The mean over all links of a class.",
      loaded.map((run) => figure(`${run.name}: load`, 280, loadFigure(run, measure, longest, heaviest)))),
    section("What the ranks did", "Time by activity. In a large job a bar is the mean of consecutive ranks.",
      runs.map((run) => figure(`${run.name}: ranks`, 300, activityFigure(run, longestRank || 1)))),
    section("Messages", "Latency runs from a message's issue to its delivery. A matrix has the bytes of all messages, with collectives as in the workload's first run, were each rank alone on its node.",
      [...(timed.length ? [figure("Latency distribution", 440, latencyFigure(timed))] : []), ...matrices]),
  ];
}

function showCurves(points) {
  const curves = [...new Set(points.map((row) => row.run))].map((run) => points.filter((row) => row.run === run));
  const ranked = curves.map((rows) => rows[0]).sort((a, b) => b.saturation_load - a.saturation_load);
  const picked = new Set(ranked.slice(0, COLOURS.length).map((row) => row.run));
  const update = () => {
    const shown = curves.filter((rows) => picked.has(rows[0].run));
    fill("reasons", [
      section("Latency against load", "A curve ends at its last load below saturation.", [
        figure("Mean latency", 360, curveFigure(shown, "latency_mean_ns")),
        figure("99th percentile of latency", 360, curveFigure(shown, "latency_p99_ns")),
      ]),
      section("Throughput", "What the network delivered of the load on offer.", [figure("Accepted load", 360, curveFigure(shown, "accepted_load"))]),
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
  fill(
    "answer",
    load != null && paragraph("lead", `${ranked.length > 1 ? "The highest saturation is that of" : "Saturation under"} ${label}: ${decimal(load)} of the link rate.`),
    sideBySide([element("div", { className: "card", id: "ranking" }, ranking)]),
  );
  update();
}

function showSensitivity({ sensitivity, tolerance }) {
  const of = (quantity) => sensitivity.filter((row) => row.quantity === quantity);
  const tolerated = table(tolerance, [
    ["cost", (row) => percent(row.cost)],
    ["added latency", (row) => time(row.added_latency_ns) || "none"],
    ["bandwidth lost", (row) => percent(row.bandwidth_loss) || "none"],
  ]);
  fill(
    "answer",
    paragraph("lead", `It completes in ${time(sensitivity[0].completion_time_ns)}. Each change below, by itself, costs that share of the time.`),
    paragraph("aside", `Machine: ${tolerance[0].topology}.`),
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
  if (data.curve) showCurves(data.curve);
  else if (data.sensitivity) showSensitivity(data);
  else showCase(data, 0);
  const notes = [...(data.failures ?? []).map(([run, cause]) => `run ${run} failed: ${cause}`), ...data.notes];
  if (notes.length) fill("notes", element("h2", {}, "Notes"), element("ul", {}, notes.map((note) => element("li", {}, note))));
});
