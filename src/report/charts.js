// Puts figures on the page, and saves them for a paper.

const LINE_HEIGHT = 14;
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = "12px sans-serif";

// The options with room for a whole legend at this width and for a title, and the height that those add.
function laidOut(options, width, title) {
  const heading = title ? wrap(title, Math.floor(width / 8)) : "";
  const top = title ? 12 + 18 * linesOf(heading) : 0;
  const names = options.legend ? options.series.map((it) => it.name) : [];
  const short = shortener(names);
  let [rows, x] = [[], Infinity];
  for (const text of names.map(short)) {
    const length = 32 + Math.max(...text.split("\n").map((line) => ruler.measureText(line).width));
    if (x + length > width - 24) [rows, x] = [[...rows, 0], 0];
    rows[rows.length - 1] = Math.max(rows.at(-1), linesOf(text));
    x += length;
  }
  const extra = top + rows.reduce((sum, lines) => sum + LINE_HEIGHT * lines + 9, 0);
  const isGraph = options.series.type === "graph";
  return {
    extra,
    options: {
      ...options,
      title: title && { text: heading, left: "center", top: 6, textStyle: { fontSize: 13, lineHeight: 18, color: "#1c2430" } },
      legend: options.legend && { ...options.legend, top: top + 4, formatter: short },
      grid: { ...options.grid, top: options.grid.top + extra },
      series: isGraph ? { ...options.series, top: options.series.top + extra } : options.series,
    },
  };
}

// The figure without the series that the reader has hidden.
function shownOptions(place) {
  const selected = echarts.getInstanceByDom(place)?.getOption().legend?.[0]?.selected ?? {};
  const { options } = place;
  return options.legend ? { ...options, series: options.series.filter((it) => selected[it.name] !== false) } : options;
}

// A chart is drawn once its place on the page has a width, and again when that changes.
const sizes = new ResizeObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.target.isConnected)) {
    if (target.drawnWidth === target.clientWidth) continue;
    target.drawnWidth = target.clientWidth;
    const { options, extra } = laidOut(target.options, target.clientWidth);
    const size = { width: target.clientWidth, height: target.plotHeight + extra };
    const chart = echarts.getInstanceByDom(target) ?? echarts.init(target, null, size);
    chart.setOption(options);
    chart.resize(size);
  }
});

function saveSvg(title, subject, place) {
  const width = Math.max(640, place.clientWidth);
  const { options, extra } = laidOut(shownOptions(place), width, `${title}: ${subject}`);
  const chart = echarts.init(null, null, { renderer: "svg", ssr: true, width, height: place.plotHeight + extra });
  chart.setOption(options);
  const href = URL.createObjectURL(new Blob([chart.renderToSVGString()], { type: "image/svg+xml" }));
  chart.dispose();
  element("a", { href, download: `${title.slice(0, 120)}.svg` }).click();
}

// What the figures on the page are of. A saved one has it in its title.
const page = { subject: "" };

function figure(title, plotHeight, options, aside, subject = page.subject) {
  const chart = element("div", { className: "chart", style: `min-height: ${plotHeight}px`, options, plotHeight });
  sizes.observe(chart);
  const save = element("button", { onclick: () => saveSvg(title, subject, chart) }, "Save SVG");
  return element("figure", { className: "card" }, element("figcaption", {}, title, save), aside && paragraph("aside", aside), chart);
}

// Replaces what a part of the page holds. The keyboard stays on the control that has the same id.
function fill(id, ...children) {
  const [place, focused] = [document.getElementById(id), document.activeElement?.id];
  for (const old of place.querySelectorAll(".chart")) {
    sizes.unobserve(old);
    echarts.dispose(old);
  }
  place.replaceChildren(...children.flat().filter(Boolean));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}
