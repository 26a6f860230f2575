"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const chart = document.getElementById("chart");
const keyMenu = document.getElementById("key");
const tableRows = [...document.querySelectorAll("tbody tr")];
const dated = data.clock === "local" || data.clock === "utc";
const SENSORS_AT_FIRST = 10;
const HEIGHT = { score: 130, sensor: 56, title: 24, axis: 48 };
const COLOUR = {
  score: "#1c2530", threshold: "#d9480f", sensor: "#2b6cb0",
  finding: "rgba(232, 89, 12, 0.18)", warmUp: "rgba(86, 98, 112, 0.08)",
};
let view; // the traces and findings of one key, the sensors shown, and the span of time

// Plotly reads numbers on a date axis in the viewer's zone, and text as it stands.
const toAxis = (t) => (dated ? new Date(Math.round(t * 1000)).toISOString().slice(0, -1) : t);
const fromAxis = (x) => (dated ? chart._fullLayout.xaxis.r2l(x) / 1000 : x);
// Plotly draws a few HTML tags, which a column's name must not turn into.
const asText = (name) => name.replace(/[&<>]/g, (c) => `&#${c.charCodeAt(0)};`);

function decode({ kind, name, points }) {
  const text = atob(points);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const both = new Float64Array(bytes.buffer);
  const count = both.length / 2;
  return { kind, name, times: both.subarray(0, count), values: both.subarray(count) };
}

// The lowest and highest point under each pixel, and one beyond each edge for the line to reach.
function visible({ times, values }, [from, to], pixels) {
  let first = times.findIndex((t) => t >= from);
  if (first < 0) first = times.length;
  const picks = first > 0 ? [first - 1] : [];
  const pixelOf = (i) => Math.floor(((times[i] - from) / (to - from)) * pixels);
  let i = first;
  while (i < times.length && times[i] <= to) {
    const pixel = pixelOf(i);
    let low = i, high = i;
    for (i++; i < times.length && times[i] <= to && pixelOf(i) === pixel; i++) {
      if (values[i] < values[low]) low = i;
      if (values[i] > values[high]) high = i;
    }
    picks.push(...new Set([Math.min(low, high), Math.max(low, high)]));
  }
  if (i < times.length) picks.push(i);
  return { x: picks.map((n) => toAxis(times[n])), y: picks.map((n) => values[n]) };
}

// Findings that touch on screen share one band, so thousands draw as quickly as a few.
function bands([from, to], pixels) {
  const least = (2 * (to - from)) / pixels;
  const merged = [];
  for (const { start, end } of view.findings) {
    const stop = Math.max(end ?? view.whole[1], start + least);
    if (stop < from || start > to) continue;
    const last = merged.at(-1);
    if (last && start <= last[1] + least) last[1] = Math.max(last[1], stop);
    else merged.push([start, stop]);
  }
  return merged.map(([start, stop]) => band(start, stop, COLOUR.finding));
}

function band(start, stop, fillcolor) {
  return {
    type: "rect", x0: toAxis(start), x1: toAxis(stop), yref: "paper", y0: 0, y1: 1,
    fillcolor, line: { width: 0 }, layer: "below",
  };
}

// What happens before the first score is not judged, and must not look as if it had passed.
function markWarmUp(layout, pixels) {
  const [from, to] = view.span;
  const end = Math.min(view.traces.find((t) => t.kind === "score")?.times[0] ?? to, to);
  if (end <= from) return;
  layout.shapes.push(band(from, end, COLOUR.warmUp));
  if (((end - from) / (to - from)) * pixels < 70) return;
  const [low, high] = layout.yaxis.domain;
  layout.annotations.push({
    text: "warming up", x: toAxis((from + end) / 2), yref: "paper", y: (low + high) / 2,
    showarrow: false,
  });
}

function line(trace, panel, pixels) {
  return {
    ...visible(trace, view.span, pixels),
    type: "scatter", mode: "lines", yaxis: panel ? `y${panel + 1}` : "y", name: asText(trace.name),
    line: { color: COLOUR[trace.kind], width: trace.kind === "threshold" ? 1.5 : 1 },
    hovertemplate: "%{y:.6~g}<extra></extra>",
  };
}

// One far row would flatten the rest of the scores against the axis.
function needsLog(lines) {
  const [score, threshold] = lines.map(({ y }) => y.reduce((a, b) => Math.max(a, b), 0));
  return score > 10 * threshold;
}

function draw() {
  const pixels = Math.max(chart.clientWidth - 70, 100);
  const sensors = view.traces.filter((t) => t.kind === "sensor" && view.shown.has(t.name));
  const panels = [view.traces.filter((t) => t.kind !== "sensor"), ...sensors.map((t) => [t])];
  const lines = panels.map((traces, panel) => traces.map((t) => line(t, panel, pixels)));
  const sensorHeight = Math.max(HEIGHT.sensor, 280 / Math.max(sensors.length, 1));
  const heights = panels.map((_, panel) => (panel ? sensorHeight : HEIGHT.score));
  const total = heights.reduce((sum, height) => sum + height + HEIGHT.title, 0);
  const layout = {
    height: total + HEIGHT.axis, margin: { l: 56, r: 10, t: 0, b: HEIGHT.axis },
    font: { family: "system-ui, sans-serif", size: 11, color: "#566270" },
    showlegend: false, hovermode: "x", annotations: [], shapes: bands(view.span, pixels),
    xaxis: {
      type: dated ? "date" : "linear", range: view.span.map(toAxis), anchor: "free", position: 0,
      title: { text: { rows: "row", seconds: "seconds", utc: "UTC" }[data.clock] ?? "" },
      gridcolor: "#eceff3", zeroline: false, automargin: true, exponentformat: "none",
      showspikes: true, spikemode: "across", spikethickness: 1, spikedash: "solid",
    },
  };
  let top = total;
  panels.forEach((traces, panel) => {
    top -= HEIGHT.title;
    const log = !panel && needsLog(lines[0]);
    layout[panel ? `yaxis${panel + 1}` : "yaxis"] = {
      domain: [Math.max(top - heights[panel], 0) / total, top / total], fixedrange: true,
      type: log ? "log" : "linear", nticks: 4, gridcolor: "#eceff3", zeroline: false,
      automargin: true, ...(log && { minorloglabels: "complete" }),
    };
    const names = traces.map((t) => `<span style="color:${COLOUR[t.kind]}">${asText(t.name)}</span>`);
    layout.annotations.push({
      text: names.join(" and "), xref: "paper", yref: "paper", x: 0,
      y: top / total, xanchor: "left", yanchor: "bottom", showarrow: false, font: { size: 12 },
    });
    top -= heights[panel];
  });
  markWarmUp(layout, pixels);
  const config = { responsive: true, displayModeBar: false, doubleClick: "autosize", showTips: false };
  return Plotly.react(chart, lines.flat(), layout, config);
}

function listSensors() {
  const names = view.traces.filter((t) => t.kind === "sensor").map((t) => t.name);
  const count = () => {
    const shown = names.filter((name) => view.shown.has(name)).length;
    document.getElementById("count").textContent = `Sensors: ${shown} of ${names.length}`;
  };
  const labels = names.map((name) => {
    const box = Object.assign(document.createElement("input"), { type: "checkbox" });
    box.checked = view.shown.has(name);
    box.onchange = () => {
      view.shown[box.checked ? "add" : "delete"](name);
      count();
      draw();
    };
    const label = document.createElement("label");
    label.append(box, name);
    return label;
  });
  document.getElementById("sensors").replaceChildren(...labels);
  count();
}

function openGroup(group) {
  const traces = data.groups[group].map(decode);
  const findings = data.findings.filter((found) => found.group === group);
  const from = Math.min(...traces.map((t) => t.times[0]));
  const to = Math.max(...traces.map((t) => t.times.at(-1)));
  const blame = new Map(traces.filter((t) => t.kind === "sensor").map((t) => [t.name, 0]));
  for (const [name, share] of findings.flatMap((found) => found.causes)) {
    if (blame.has(name)) blame.set(name, blame.get(name) + share);
  }
  const ranked = [...blame.keys()].sort((a, b) => blame.get(b) - blame.get(a));
  const place = (trace) => (trace.kind === "sensor" ? ranked.indexOf(trace.name) : -1);
  traces.sort((a, b) => place(a) - place(b));
  const whole = traces.length ? [from, to > from ? to : from + 1] : [0, 1];
  const shown = new Set(ranked.slice(0, SENSORS_AT_FIRST));
  view = { group, traces, findings, whole, span: whole, shown };
  keyMenu.selectedIndex = group;
  listSensors();
}

function choose(number) {
  const { group, start, end, causes } = data.findings[number];
  if (group !== view.group) openGroup(group);
  for (const [name] of causes) view.shown.add(name);
  const share = new Map(causes);
  const place = (trace) => (trace.kind === "sensor" ? (share.get(trace.name) ?? 0) : 2);
  view.traces.sort((a, b) => place(b) - place(a));
  listSensors();
  const stop = end ?? view.whole[1];
  const { times } = view.traces[0];
  const before = times[Math.max(times.findIndex((t) => t >= start) - 30, 0)];
  const margin = Math.max((stop - start) / 2, start - before);
  view.span = [Math.max(start - margin, view.whole[0]), Math.min(stop + margin, view.whole[1])];
  if (!(view.span[0] < view.span[1])) view.span = view.whole;
  tableRows.forEach((row, n) => row.classList.toggle("chosen", n === number));
  return draw();
}

function showAll() {
  view.span = view.whole;
  for (const row of tableRows) row.classList.remove("chosen");
  draw();
}

function followZoom(change) {
  if (change["xaxis.autorange"]) showAll();
  else if (Object.keys(change).some((name) => name.startsWith("xaxis.range"))) {
    view.span = chart.layout.xaxis.range.map(fromAxis);
    draw();
  }
}

tableRows.forEach((row, number) => {
  row.onclick = (click) => {
    click.preventDefault();
    history.replaceState(null, "", `#${row.id}`);
    choose(number);
  };
});
keyMenu.onchange = () => {
  openGroup(keyMenu.selectedIndex);
  showAll();
};
document.getElementById("reset").onclick = showAll;

openGroup(data.findings[0]?.group ?? 0);
const linked = tableRows.findIndex((row) => `#${row.id}` === location.hash);
(linked < 0 ? draw() : choose(linked)).then(() => chart.on("plotly_relayout", followZoom));
