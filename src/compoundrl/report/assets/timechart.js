// Charts against time: they show one span, and each fits its values in that span.
const HOUR = 3600e3, DAY = 24 * HOUR, YEAR = 365.25 * DAY;
const SPANS = {
  date: { "1H": HOUR, "1D": DAY, "1W": 7 * DAY, "1M": YEAR / 12, "6M": YEAR / 2, "1Y": YEAR, "5Y": 5 * YEAR, "20Y": 20 * YEAR },
  linear: { "100": 100, "1k": 1e3, "10k": 1e4, "100k": 1e5 },
};
const timelines = new Map(); // by chart: its times as numbers, whether they are dates, and the lines that a zoom ignores
let view = null; // [from, to], or null for all

function unpacked({ dtype, bdata }) {
  const text = atob(bdata), bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return Array.from(new (dtype === "f8" ? Float64Array : Float32Array)(bytes.buffer));
}

// Plotly would read a number as a time in the browser's own zone.
const onAxis = (time, dated) => (dated ? new Date(time).toISOString().slice(0, -1) : time);

// A stacked line is drawn as its long and its short side, and hovered once.
function sides(trace) {
  const side = (pick) => trace.y.map((value) => pick(value || 0, 0));
  const hovertemplate = trace.hovertemplate.replace("{y", "{customdata");
  const up = { ...trace, y: side(Math.max), customdata: trace.y, hovertemplate };
  const down = { ...trace, y: side(Math.min), stackgroup: "down", ...UNLISTED };
  return down.y.some(Boolean) ? [up, down] : [up];
}
const UNLISTED = { hoverinfo: "skip", hovertemplate: "" };

// In a gap Plotly would give the nearest value that there is, so an unseen twin without gaps takes the hover.
function withGaps(trace) {
  if (!trace.y.some(Number.isNaN)) return [trace];
  const hovertemplate = trace.y.map((value) => (Number.isNaN(value) ? trace.meta : trace.hovertemplate));
  const y = trace.y.map((value) => (Number.isNaN(value) ? 1 : value));
  return [{ ...trace, ...UNLISTED }, { ...trace, y, hovertemplate, fill: "none", opacity: 0 }];
}

// A span, moved inside these times. Null if it is as long as they are.
function inside(times, [from, to]) {
  const width = to - from, start = Math.max(times[0], Math.min(from, times.at(-1) - width));
  return width < times.at(-1) - times[0] ? [start, start + width] : null;
}

// The shared span, unless these times lack most of it: then the nearest that they have.
function spanOf(times) {
  const isCovered = view && Math.min(view[1], times.at(-1)) - Math.max(view[0], times[0]) > (view[1] - view[0]) / 2;
  return (isCovered ? view : view && inside(times, view)) ?? [times[0], times.at(-1)];
}

// The span that a chart shows, and the range that fits its values there.
function ranges(chart, data, yaxis) {
  const { times, dated, unfitted } = timelines.get(chart);
  const [from, to] = spanOf(times);
  const first = Math.max(times.findLastIndex((time) => time <= from), 0);
  const next = times.findIndex((time) => time >= to), last = next < 0 ? times.length - 1 : next;
  const log = yaxis.type === "log", stacks = {};
  let [low, high] = yaxis.rangemode === "tozero" ? [0, 0] : [Infinity, -Infinity];
  const visible = data.filter((one) => one.visible !== "legendonly" && one.opacity !== 0);
  const fitted = visible.filter((one) => !view || !unfitted.includes(one.legendrank));
  for (const trace of fitted.length ? fitted : visible) {
    const stack = trace.stackgroup && (stacks[trace.stackgroup] ??= new Float64Array(times.length));
    for (let bar = first; bar <= last; bar++) {
      const value = stack ? (stack[bar] += trace.y[bar]) : log ? Math.log10(trace.y[bar]) : trace.y[bar];
      if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
  }
  if (low > high) low = high = 0;
  const margin = 0.05 * (high - low) || 0.01 * (Math.abs(high) || 1);
  return {
    x: from < to ? [onAxis(from, dated), onAxis(to, dated)] : undefined,
    y: [low - margin, high + margin],
    // Plotly would crowd a log axis, with each of 1 to 9 in every decade.
    nticks: !log || high - low > 2.5 ? 0 : high - low > 0.85 ? 4 : 7,
  };
}

function refit(chart) {
  const { x, y, nticks } = ranges(chart, chart.data, chart.layout.yaxis);
  // Unlike relayout, update is not heard as the reader's zoom.
  return Plotly.update(chart, {}, { "xaxis.range": x, "yaxis.range": y, "yaxis.nticks": nticks });
}

const drawnInTime = () => [...timelines.keys()].filter((chart) => chart.data);

// Show a span, moved inside the chart's own, on every chart.
function show(chart, span) {
  view = inside(timelines.get(chart).times, span);
  drawnInTime().forEach(refit);
}

function shown(chart) {
  const axis = chart._fullLayout.xaxis;
  return axis.range.map((end) => axis.r2l(end));
}

function addButtons(chart, type) {
  const { times } = timelines.get(chart), whole = times.at(-1) - times[0];
  const spans = Object.entries(SPANS[type]).filter(([, span]) => span < 0.9 * whole && span > (8 * whole) / times.length);
  const moved = (by) => (from, to) => [from + by * (to - from), to + by * (to - from)];
  const buttons = [
    ["‹", "Earlier", moved(-0.5)],
    ...spans.slice(-4).map(([name, span]) => [name, `Show ${name}`, (_, to) => [to - span, to]]),
    ["All", "Show all", () => [times[0], times.at(-1)]],
    ["›", "Later", moved(0.5)],
  ];
  const row = Object.assign(document.createElement("div"), { className: "zoom" });
  for (const [textContent, title, span] of spans.length ? buttons : []) {
    const onclick = () => show(chart, span(...shown(chart)));
    row.append(Object.assign(document.createElement("button"), { type: "button", textContent, title, onclick }));
  }
  chart.parentElement.querySelector(".heading").append(row);
}

// Plotly's own legend would take half of the chart on a phone.
function addLegend(chart, lines) {
  const row = chart.parentElement.querySelector(".legend-row") ?? document.createElement("div");
  row.className = "legend-row";
  row.replaceChildren(...lines.map(({ name, line, legendrank, visible }) => {
    const textContent = new DOMParser().parseFromString(name, "text/html").body.textContent;
    const button = Object.assign(document.createElement("button"), { type: "button", textContent });
    button.ariaPressed = visible === true;
    button.style.setProperty("--hue", line.color);
    button.onclick = async () => {
      const isShown = (button.ariaPressed = button.ariaPressed !== "true");
      const traces = chart.data.flatMap((trace, index) => (trace.legendrank === legendrank ? [index] : []));
      await Plotly.restyle(chart, { visible: isShown || "legendonly" }, traces);
      refit(chart);
    };
    return button;
  }));
  chart.before(row);
}

// The time under each finger stays under it: one finger pans, and two zoom.
function addGestures(chart) {
  let held = [], frame;
  const places = (event) => {
    const { left, width } = chart.querySelector(".nsewdrag").getBoundingClientRect();
    return [...event.touches].slice(0, 2).map((finger) => (finger.clientX - left) / width);
  };
  const hold = (event) => {
    const [from, to] = shown(chart);
    held = places(event).map((place) => from + place * (to - from));
  };
  chart.addEventListener("touchstart", hold, { passive: true, capture: true });
  chart.addEventListener("touchmove", (event) => {
    const [a, b] = places(event), [from, to] = shown(chart);
    const width = held.length > 1 ? (held[1] - held[0]) / (b - a) : to - from;
    if (!(width > 0 && width < Infinity) || (held.length < 2 && !view)) return;
    // Only the drawing waits for a frame, since the fingers may lift before the next one.
    view = inside(timelines.get(chart).times, [held[0] - a * width, held[0] + (1 - a) * width]);
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(() => refit(chart));
  }, { passive: true, capture: true });
  chart.addEventListener("touchend", (event) => {
    if (frame) drawnInTime().forEach(refit);
    frame = cancelAnimationFrame(frame);
    hold(event);
  }, { capture: true });
}

async function drawInTime(chart, { time, data, layout, unfitted }, config) {
  const isNew = !timelines.has(chart), times = unpacked(time), dated = layout.xaxis.type === "date";
  timelines.set(chart, { times, dated, unfitted });
  if (isNew) {
    chart.classList.add("in-time");
    addButtons(chart, layout.xaxis.type);
    addGestures(chart);
  }
  if (layout.showlegend) addLegend(chart, data.toSorted((a, b) => a.legendrank - b.legendrank));
  layout.showlegend = false;
  const x = times.map((one) => onAxis(one, dated));
  const traces = data
    .map((trace) => ({ ...trace, x, y: unpacked(trace.y) }))
    .flatMap((trace) => (trace.stackgroup ? sides(trace) : withGaps(trace)));
  const fitted = ranges(chart, traces, layout.yaxis);
  layout.xaxis.range = fitted.x;
  Object.assign(layout.yaxis, { range: fitted.y, nticks: fitted.nticks, fixedrange: true });
  const doubleClick = !touch && "autosize"; // Plotly takes a second finger for a second click
  await Plotly.newPlot(chart, traces, layout, { ...config, displayModeBar: false, doubleClick });
  chart.on("plotly_relayout", (change) => {
    if (Object.keys(change).some((key) => key.startsWith("xaxis")))
      show(chart, change["xaxis.autorange"] ? [times[0], times.at(-1)] : shown(chart));
  });
}
