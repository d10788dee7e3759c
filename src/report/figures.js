// The figures, each a function from data to the options of a chart.

// Okabe and Ito's colours, and a scale that only darkens: both hold up under colour blindness.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#f0e442", "#777777"];
const HEAT = ["#e3e8ef", "#f9cb6b", "#e8743b", "#b12a5b", "#420a68"];
const MEASURES = ["busy", "stalled"];

const TIME_UNITS = [["s", 1e9], ["ms", 1e6], ["µs", 1e3], ["ns", 1]];
const SIZE_UNITS = [["TiB", 2 ** 40], ["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10], ["B", 1]];
const RATE_UNITS = [["Tb/s", 1.25e11], ["Gb/s", 1.25e8], ["Mb/s", 1.25e5]];
const unitOf = (value, units = TIME_UNITS) => units.find(([, size]) => value >= size) ?? units.at(-1);
const largest = (values) => values.reduce((a, b) => Math.max(a, b ?? 0), 0);

// Each of these gives an empty text for a missing value.
const given = (format) => (value) => (value == null ? "" : format(value));
const time = given((ns) => `${(ns / unitOf(ns)[1]).toFixed(3)} ${unitOf(ns)[0]}`);
const size = given((bytes) => `${+(bytes / unitOf(bytes, SIZE_UNITS)[1]).toFixed(1)} ${unitOf(bytes, SIZE_UNITS)[0]}`);
const percent = given((share) => `${(share * 100).toFixed(1)}%`);
const count = given((number) => number.toLocaleString("en", { maximumFractionDigits: 2 }));
const decimal = given((number) => number.toFixed(3));

// Tooltips are drawn as text and never parsed as HTML, since they hold users' names.
const tooltip = (more) => ({ renderMode: "richText", confine: true, ...more });
const axis = (name, more) => ({ type: "value", name, nameLocation: "middle", nameGap: 28, ...more });
const names = (data) => ({
  type: "category", data, inverse: true, axisTick: { show: false },
  axisLabel: { interval: 0, lineHeight: 14, formatter: shortener(data) },
});
const frame = (more) => ({
  animation: false, color: COLOURS, backgroundColor: "#fff",
  grid: { left: 8, right: 24, top: 16, bottom: 8, outerBounds: { left: 4, right: 4, top: 4, bottom: 4 } },
  ...more,
  legend: more.legend && { left: "center", textStyle: { lineHeight: 14 }, itemHeight: 10, itemWidth: 12, itemGap: 9, ...more.legend },
});
const heatScale = (more) => ({
  type: "continuous", min: 0, max: 100, right: 0, top: "middle", itemWidth: 12, text: ["100%", "0%"],
  inRange: { color: HEAT }, ...more,
});
// A run's `index` among all that can be shown decides its looks, so that they stay when others come and go.
const colourOf = (index) => COLOURS[index % COLOURS.length];
const line = (name, index, data) => ({
  name, data, type: "line", color: colourOf(index), symbol: ["circle", "rect", "triangle", "diamond"][index % 4], symbolSize: 8,
  lineStyle: { type: ["solid", "dashed", "dotted"][Math.floor(index / COLOURS.length) % 3] },
});
// No time is negative, though Student's interval of a few very different ones may reach below zero.
const interval = (row) => [row.completion_time_low_ns, row.completion_time_high_ns].map((ns) => (ns == null ? ns : Math.max(0, ns)));
const callName = (call, hasJobs) => `${hasJobs ? `job ${call.job}: ` : ""}${call.operation}${call.site ? ` at ${call.site}` : ""}`;

function rankingFigure(rows) {
  const [unit, scale] = unitOf(largest(rows.map((row) => row.completion_time_ns)));
  const whisker = (_, api) => {
    const [[left, y], [right]] = [1, 2].map((end) => api.coord([api.value(end), api.value(0)]));
    const points = [[left, y - 4], [left, y + 4], [left, y], [right, y], [right, y - 4], [right, y + 4]];
    return { type: "polyline", shape: { points }, style: { stroke: "#1c2430", lineWidth: 1.5, fill: null } };
  };
  const describe = ({ name }) => {
    const row = rows.find((it) => it.label === name);
    const ends = row.seeds > 1 ? `\n95% interval ${interval(row).map(time).join(" to ")}` : "";
    return `${row.label}\n${time(row.completion_time_ns)}${ends}`;
  };
  return frame({
    tooltip: tooltip({ trigger: "axis", axisPointer: { type: "shadow" }, formatter: ([bar]) => describe(bar) }),
    xAxis: axis(`completion time (${unit})`, { min: 0 }),
    yAxis: names(rows.map((row) => row.label)),
    series: [
      { type: "bar", barMaxWidth: 22, color: "#56b4e9", data: rows.map((row) => row.completion_time_ns / scale) },
      {
        type: "custom", z: 3, renderItem: whisker, encode: { y: 0, x: [1, 2] },
        data: rows.flatMap((row, at) => (row.seeds > 1 ? [[at, ...interval(row).map((ns) => ns / scale)]] : [])),
      },
    ],
  });
}

function pathFigure(rows, parts) {
  const [unit, scale] = unitOf(largest(rows.map((row) => row.completion_time_ns)));
  return frame({
    legend: {},
    tooltip: tooltip({ trigger: "axis", axisPointer: { type: "shadow" }, valueFormatter: (value) => time(value * scale) }),
    xAxis: axis(`critical path (${unit})`),
    yAxis: names(rows.map((row) => row.label)),
    series: stacked(parts.map(([column, name]) => [name, rows.map((row) => row[column] / scale)])),
  });
}

// Bars of several parts, each a name and its values. A part has its colour even if others are empty and left out.
const stacked = (parts) =>
  parts.map(([name, data], at) => ({ name, data, type: "bar", stack: "parts", barMaxWidth: 22, color: COLOURS[at] })).filter(({ data }) => data.some(Boolean));

function callsFigure({ calls, jobs }, longest) {
  const [unit, scale] = unitOf(longest);
  const part = (name, ns) => [name, calls.map((call) => Math.max(0, ns(call)) / scale)];
  return frame({
    legend: {},
    tooltip: tooltip({ trigger: "axis", axisPointer: { type: "shadow" }, valueFormatter: (value) => time(value * scale) }),
    xAxis: axis(`time of all ranks (${unit})`, { max: (1.01 * longest) / scale, axisLabel: { showMaxLabel: false } }),
    yAxis: names(calls.map((call) => callName(call, jobs.length > 1))),
    series: stacked([
      part("waiting for the network", (call) => call.network_ns),
      part("waiting for a late peer", (call) => call.late_peer_ns),
      part("software overhead", (call) => Math.round(call.time_ns - call.network_ns - call.late_peer_ns)),
    ]),
  });
}

// Completion time along a varied setting. `curves` are pairs of a name and its rows.
function settingFigure({ key, kind, values }, curves) {
  const rows = curves.flatMap(([, own]) => own);
  const xs = rows.map((row) => values[row[key]]);
  const wide = Math.min(...xs) > 0 && Math.min(...xs) < largest(xs) / 30;
  const units = { time: TIME_UNITS, size: SIZE_UNITS, rate: RATE_UNITS }[kind] ?? [["", 1]];
  const [[across, step], [unit, scale]] = [unitOf(largest(xs), units), unitOf(largest(rows.map((row) => row.completion_time_ns)))];
  const remarks = [across, wide && "logarithmic"].filter(Boolean).join(", ");
  const point = (row) => ({ name: row[key], value: [values[row[key]] / step, row.completion_time_ns / scale] });
  return frame({
    legend: curves.length > 1 ? {} : undefined,
    tooltip: tooltip({ formatter: ({ seriesName, name, value }) => `${seriesName}\n${key} = ${name}\n${time(value[1] * scale)}` }),
    xAxis: axis(remarks ? `${key} (${remarks})` : key, { type: wide ? "log" : "value" }),
    yAxis: axis(`completion time (${unit})`, { nameGap: 48 }),
    series: curves.map(([name, own], at) => line(name, at, own.map(point).sort((a, b) => a.value[0] - b.value[0]))),
  });
}

// `longest` gives the figures that stand side by side one scale.
function activityFigure({ activity, jobs }, longest) {
  const [unit, scale] = unitOf(longest);
  const span = ([job, first, last]) => `${jobs.length > 1 ? `job ${job}: ` : ""}${first}${last > first ? `–${last}` : ""}`;
  const series = activity.series.map(({ name, ns }, at) => ({
    name, type: "bar", stack: "time", barCategoryGap: "8%", color: COLOURS[at], data: ns.map((it) => it / scale),
  }));
  return frame({
    legend: {},
    tooltip: tooltip({ trigger: "axis", valueFormatter: (value) => time(value * scale) }),
    xAxis: axis("rank", { type: "category", data: activity.spans.map(span), axisLabel: { formatter: (text) => text.split("–")[0] } }),
    yAxis: axis(`time (${unit})`, { max: longest / scale, nameGap: 40, axisLabel: { showMaxLabel: false } }),
    series: series.filter(({ data }) => data.some(Boolean)),
  });
}

// Colours run up to `top`, in thousandths of the run.
function topologyFigure({ picture, linkEnds }, measure, top) {
  const share = (heat) => {
    const [thousandths, ...ends] = heat[measure];
    const [from, to] = linkEnds(ends);
    return `from ${from}\nto ${to}\n${MEASURES[measure]} ${percent(thousandths / 1000)} of the time`;
  };
  const visualMap = heatScale({ max: top, formatter: (heat) => percent(heat / 1000), text: [percent(top / 1000), `0% ${MEASURES[measure]}`] });
  return (picture.kind === "graph" ? graphFigure : mapFigure)(picture, measure, share, visualMap);
}

function graphFigure({ routers, cables }, measure, share, visualMap) {
  const colour = (heat) => (heat[measure][0] < 0 ? "#fff" : echarts.color.lerp(heat[measure][0] / visualMap.max, HEAT));
  const describe = ({ dataType, data }) =>
    dataType === "edge"
      ? share(data.heat)
      : `${data.name}${data.heat[measure][0] < 0 ? "" : `\nthe hottest of its nodes' links:\n${share(data.heat)}`}`;
  return frame({
    tooltip: tooltip({ formatter: describe }),
    visualMap: { ...visualMap, seriesIndex: [] },
    series: {
      type: "graph", layout: "none", left: 24, right: 92, top: 40, bottom: 28, preserveAspect: true,
      symbolSize: routers.length > 48 ? 9 : 13,
      // The chart snaps lines to whole units, so a unit must be less than a pixel.
      data: routers.map(({ name, at: [x, y], heat }) => ({
        name, x: x * 1e4, y: y * 1e4, heat, itemStyle: { color: colour(heat), borderColor: "#566070", borderWidth: 1 },
      })),
      // The hottest are drawn last, on top.
      links: cables.toSorted((a, b) => a.heat[measure][0] - b.heat[measure][0]).map(({ ends: [source, target], bend, heat }) => ({
        source, target, heat,
        lineStyle: { color: colour(heat), opacity: 1, curveness: bend, width: 1.2 + (2 * heat[measure][0]) / visualMap.max },
      })),
    },
  });
}

function heatmap(across, down, data, describe, visualMap) {
  const side = ({ name, labels }, more) =>
    axis(name, { type: "category", data: labels, axisTick: { show: false }, axisLine: { show: false }, ...more });
  const figure = frame({
    tooltip: tooltip({ formatter: ({ data: [x, y, value] }) => describe(across.labels[x], down.labels[y], value, y * across.labels.length + x) }),
    xAxis: side(across),
    yAxis: side(down, { inverse: true, nameGap: 40, axisLabel: down.name ? { interval: Math.floor(down.labels.length / 18) } : {} }),
    visualMap,
    series: { type: "heatmap", progressive: 0, data },
  });
  return { ...figure, grid: { ...figure.grid, right: 92 } };
}

function mapFigure({ across, down, cells }, measure, share, visualMap) {
  const width = across.labels.length;
  const data = cells.map((heat, at) => [at % width, Math.floor(at / width), heat[measure][0]]).filter((cell) => cell[2] >= 0);
  const describe = (x, y, _, cell) => `${`${down.name} ${y}`.trim()}\n${across.name} ${x}\nthe hottest link here:\n${share(cells[cell])}`;
  return heatmap(across, down, data, describe, visualMap);
}

function trafficFigure({ block, cells }, ranks) {
  const span = (at) => (block > 1 ? `${at * block}–${Math.min(ranks, (at + 1) * block) - 1}` : `${at}`);
  const labels = Array.from({ length: Math.ceil(ranks / block) }, (_, at) => span(at));
  const max = largest(cells.map((cell) => cell[2])) || 1;
  const describe = (to, from, bytes) => `from ${from} to ${to}\n${size(bytes)}`;
  return heatmap({ name: "to rank", labels }, { name: "from rank", labels }, cells, describe, heatScale({ max, formatter: size, text: [size(max), "0 B"] }));
}

function loadFigure({ load, switches }, measure, longest, top) {
  const [unit, scale] = unitOf(longest);
  const column = ["utilisation", "stalled_share"][measure];
  const steps = (rows) => [...rows.map((row) => [row.start_ns / scale, row[column]]), [rows.at(-1).end_ns / scale, rows.at(-1)[column]]];
  const marks = switches.map((it) => ({ xAxis: it.time_ns / scale, label: { formatter: it.hot_spot ? "to saop" : "to sadp" } }));
  const classes = ["node", "local", "global"].map((name, at) => [name, at, load.filter((row) => row.class === name)]);
  return frame({
    legend: {},
    tooltip: tooltip({ trigger: "axis", valueFormatter: percent, axisPointer: { label: { formatter: (it) => time(it.value * scale) } } }),
    xAxis: axis(`time (${unit})`, { max: longest / scale, axisLabel: { showMaxLabel: false } }),
    yAxis: axis(`mean time ${MEASURES[measure]} (%)`, {
      max: top, nameGap: 40, axisLabel: { showMaxLabel: false, formatter: (share) => +(share * 100).toPrecision(3) },
    }),
    series: classes.filter(([, , rows]) => rows.length).map(([name, at, rows]) => ({
      name: `${name} links`, type: "line", step: "end", showSymbol: false, color: COLOURS[at], data: steps(rows),
      markLine: { symbol: "none", silent: true, lineStyle: { color: "#566070" }, data: at ? [] : marks },
    })),
  });
}

function latencyFigure(runs) {
  const all = runs.flatMap(({ latency }) => latency.map((row) => row.latency_ns));
  const wide = all.some((ns) => ns > 0 && ns < largest(all) / 30);
  const [unit, scale] = unitOf(largest(all) / (wide ? 100 : 1));
  const points = (latency) => latency.filter((row) => row.latency_ns > 0).map((row) => [row.latency_ns / scale, row.quantile * 100]);
  return frame({
    legend: {},
    tooltip: tooltip({ formatter: ({ seriesName, data: [x, y] }) => `${seriesName}\n${+y.toFixed(2)}% within ${time(x * scale)}` }),
    xAxis: axis(`message latency (${unit}${wide ? ", logarithmic" : ""})`, { type: wide ? "log" : "value" }),
    yAxis: axis("messages delivered (%)", { max: 100, nameGap: 40 }),
    series: runs.map(({ name, index, latency }) => ({ ...line(name, index, points(latency)), symbolSize: 4 })),
  });
}

const jobName = (job) => `job ${job.job}: ${job.name}${job.background ? " (background)" : ""}`;

function slowdownFigure(runs) {
  return frame({
    legend: {},
    tooltip: tooltip({ trigger: "axis", axisPointer: { type: "shadow" }, valueFormatter: (value) => decimal(value || null) || "not known" }),
    xAxis: axis("slowdown (time shared / time alone)"),
    yAxis: names(runs[0].jobs.map(jobName)),
    series: runs.map(({ name, index, jobs }) => ({
      name, type: "bar", barMaxWidth: 18, color: colourOf(index), data: jobs.map((job) => job.slowdown ?? 0),
      label: { show: true, position: "right", formatter: ({ value, dataIndex }) => (jobs[dataIndex].passes ? decimal(value || null) : "no whole pass") },
    })),
  });
}

// `column` is a latency, or else the accepted load. Beyond saturation a latency says only how long the run was.
function curveFigure(curves, column) {
  const latency = column.endsWith("_ns");
  const shown = (rows) => rows.filter((row) => row[column] != null && !(latency && row.saturated));
  const [unit, scale] = latency ? unitOf(largest(curves.flatMap(shown).map((row) => row[column]))) : ["share of the link rate", 1];
  const describe = ({ seriesName, data: { value: [x, y], saturated } }) =>
    `${seriesName}\noffered ${decimal(x)}\n${latency ? time(y * scale) : `accepted ${decimal(y)}`}${saturated ? "\nsaturated" : ""}`;
  const point = (row) => ({ value: [row.offered_load, row[column] / scale], saturated: row.saturated, symbol: row.saturated ? "emptyCircle" : undefined });
  const saturation = ([{ saturation_load: load }]) => (load == null ? [] : [{ xAxis: load }]);
  return frame({
    legend: {},
    tooltip: tooltip({ formatter: describe }),
    xAxis: axis("offered load (share of the link rate)", { min: 0, max: Math.ceil(20 * largest(curves.flat().flatMap((row) => [row.offered_load, row.saturation_load])) - 1e-9) / 20 }),
    yAxis: axis(`${latency ? "latency" : "accepted load"} (${unit})`, { nameGap: 40 }),
    series: curves.map((rows) => ({
      ...line(rows[0].label, rows[0].run, shown(rows).map(point).sort((a, b) => a.value[0] - b.value[0])),
      markLine: { symbol: "none", silent: true, precision: 3, label: { position: "insideEndTop", formatter: "saturation" }, data: saturation(rows) },
    })),
  });
}

// `points` are those of one quantity. Each tolerance is marked on the curve.
function sensitivityFigure(points, tolerances, column) {
  const [unit, scale] = unitOf(largest(points.map((row) => row.completion_time_ns)));
  const latency = column.endsWith("_ns");
  const [across, step] = latency ? unitOf(largest(points.map((row) => row[column]))) : ["%", 0.01];
  const at = (row) => [row[column] / step, (points[0].completion_time_ns * (1 + row.cost)) / scale];
  const describe = ({ data: { value: [x, y] } }) => `${latency ? time(x * step) : percent(x * step)}\n${time(y * scale)}`;
  const marks = tolerances.filter((row) => row[column] != null).map((row) => ({ value: at(row), name: `+${Math.round(100 * row.cost)}%` }));
  return frame({
    tooltip: tooltip({ formatter: describe }),
    xAxis: axis(`${latency ? "added latency" : "bandwidth lost"} (${across})`),
    yAxis: axis(`completion time (${unit})`, { scale: true, nameGap: 48 }),
    series: [
      { type: "line", symbolSize: 6, data: points.map((row) => ({ value: at(row) })) },
      { type: "scatter", symbol: "diamond", symbolSize: 12, z: 4, data: marks, label: { show: true, position: "top", formatter: "{b}" } },
    ],
  });
}
