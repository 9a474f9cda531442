// The fleet as a grid of tiles on one canvas, which stays quick at thousands of clusters.

import { byId, count, detailsHash, percent, say } from "./view.js";

const LABELLED_CLUSTERS = 42;
const MAX_TILE_HEIGHT = 84;
const canvas = byId("map");
let fleet = { names: [], loads: [], ready: [] };
let grid = { columns: 1, width: 1, height: 1 };
let chosen = -1;

// Darker is fuller, so that the map reads without colour vision too.
const shade = (load) => `oklch(${0.95 - 0.53 * load} ${0.03 + 0.17 * load} ${225 + 55 * load})`;
const FILL_BY_PERCENT = Array.from({ length: 101 }, (_, full) => shade(full / 100));
const inkOf = (load) => (load > 0.7 ? "#fff" : "#000");
const loadText = (index) => (fleet.loads[index] === null ? "unlimited" : percent(fleet.loads[index]));

function layOut(clusters, width, height) {
  const aspect = clusters <= LABELLED_CLUSTERS ? 2 : 1;
  const columns = Math.ceil(Math.sqrt((Math.max(clusters, 6) * width) / height / aspect));
  const rows = Math.ceil(clusters / columns);
  return { columns, width: width / columns, height: Math.min(height / rows, MAX_TILE_HEIGHT) };
}

function drawLabel(pen, index, width, height) {
  let name = fleet.names[index].slice(fleet.names[index].indexOf("/") + 1).slice(-64);
  pen.font = `12px ${getComputedStyle(canvas).fontFamily}`;
  while (name.length > 2 && pen.measureText(name).width > width - 14) name = `…${name.slice(2)}`;
  pen.fillText(name, 7, Math.min(18, height / 2 - 2));
  pen.font = `bold ${Math.min(18, height / 2.8)}px ${getComputedStyle(canvas).fontFamily}`;
  pen.fillText(fleet.ready[index] ? loadText(index) : "╳ not ready", 7, height - Math.min(10, height / 7), width - 14);
}

function drawTile(pen, index, width, height) {
  const load = fleet.ready[index] ? Math.min(fleet.loads[index] ?? 0, 1) : 0;
  pen.fillStyle = fleet.ready[index] ? FILL_BY_PERCENT[Math.round(100 * load)] : "#ffb4ab";
  if (fleet.names.length > LABELLED_CLUSTERS) {
    pen.fillRect(0, 0, width, height);
    if (!fleet.ready[index]) pen.stroke(new Path2D(`M0 0L${width} ${height}M0 ${height}L${width} 0`));
    return;
  }
  pen.beginPath();
  pen.roundRect(0, 0, width, height, 6);
  pen.fill();
  pen.fillStyle = inkOf(load);
  drawLabel(pen, index, width, height);
}

const cornerOf = (index) => [(index % grid.columns) * grid.width, Math.floor(index / grid.columns) * grid.height];

function draw() {
  const { clientWidth, clientHeight } = canvas;
  if (!clientWidth) return;
  canvas.width = clientWidth * devicePixelRatio;
  canvas.height = clientHeight * devicePixelRatio;
  grid = layOut(fleet.names.length, clientWidth, clientHeight);
  const gap = Math.min(5, grid.height / 7);
  const pen = canvas.getContext("2d");
  pen.lineWidth = 1.5;
  pen.strokeStyle = "#b3261e";
  fleet.names.forEach((_, index) => {
    const [x, y] = cornerOf(index).map((offset) => (offset + gap / 2) * devicePixelRatio);
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, x, y);
    drawTile(pen, index, grid.width - gap, grid.height - gap);
  });
  choose(chosen);
}

function choose(index) {
  chosen = index;
  const [x, y] = cornerOf(index);
  byId("marker").hidden = !(chosen in fleet.names);
  Object.assign(byId("marker").style, { translate: `${x}px ${y}px`, width: `${grid.width}px`, height: `${grid.height}px` });
  const state = fleet.ready[chosen] ? "" : ", not ready";
  say("map-caption", chosen in fleet.names ? `${fleet.names[chosen]}: ${loadText(chosen)}${state}` : "");
}

function open(index) {
  if (index in fleet.names) location.hash = detailsHash("Cluster", fleet.names[index]);
}

const tileAt = ({ offsetX, offsetY }) =>
  Math.floor(offsetY / grid.height) * grid.columns + Math.floor(offsetX / grid.width);

canvas.onpointermove = (event) => choose(tileAt(event));
canvas.onpointerleave = canvas.onblur = () => choose(-1);
canvas.onclick = (event) => open(tileAt(event));
canvas.onkeydown = (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -grid.columns, ArrowDown: grid.columns }[event.key];
  if (event.key === "Enter") open(chosen);
  else if (step) choose(Math.max(0, Math.min(chosen + step, fleet.names.length - 1)));
  else return;
  event.preventDefault();
};
new ResizeObserver(draw).observe(canvas);

const ramp = byId("ramp").getContext("2d");
FILL_BY_PERCENT.forEach((fill, x) => {
  ramp.fillStyle = fill;
  ramp.fillRect(x, 0, 1, 1);
});

export function showMap(latest) {
  fleet = latest;
  const clusters = fleet.names.length;
  const notReady = fleet.ready.filter((ready) => !ready).length;
  say("map-summary", `${count(clusters)} ${clusters === 1 ? "cluster" : "clusters"}, ${count(notReady)} not ready`);
  draw();
}
