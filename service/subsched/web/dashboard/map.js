// The fleet as a grid of tiles on one canvas, which stays quick at thousands of clusters.

import { go, panelHash } from "./address.js";
import { byId, show } from "./dom.js";
import { count, counted, percent } from "./words.js";

const LABELLED_CLUSTERS = 42;
const MAX_TILE_HEIGHT = 84;
const ALARM = "#b3261e";
const canvas = byId("map");
let fleet = { names: [], loads: [], ready: [], overcommitted: [], cordoned: [] };
let grid = { columns: 1, width: 1, height: 1 };
let chosen = -1;

// Darker is fuller, so that the map reads without colour vision too.
const shade = (load) => `oklch(${0.95 - 0.53 * load} ${0.03 + 0.17 * load} ${225 + 55 * load})`;
const FILL_BY_PERCENT = Array.from({ length: 101 }, (_, full) => shade(full / 100));
const inkOf = (load) => (load > 0.7 ? "#fff" : "#000");
const loadText = (index) => (fleet.loads[index] === null ? "unlimited" : percent(fleet.loads[index]));

const statesOf = (index) =>
  [
    !fleet.ready[index] && "not ready",
    fleet.overcommitted[index] && "overcommitted",
    fleet.cordoned[index] && "cordoned",
  ].filter(Boolean);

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
  const figure = fleet.ready[index] ? `${fleet.overcommitted[index] ? "! " : ""}${loadText(index)}` : "╳ not ready";
  pen.fillText(figure, 7, height - Math.min(10, height / 7), width - 14);
}

function drawTile(pen, index, width, height) {
  const [isReady, isOver] = [fleet.ready[index], fleet.ready[index] && fleet.overcommitted[index]];
  const load = isReady ? Math.min(fleet.loads[index] ?? 0, 1) : 0;
  const isLabelled = fleet.names.length <= LABELLED_CLUSTERS;
  pen.fillStyle = isOver ? ALARM : isReady ? FILL_BY_PERCENT[Math.round(100 * load)] : "#ffb4ab";
  pen.beginPath();
  pen.roundRect(0, 0, width, height, isLabelled ? 6 : 0);
  pen.fill();
  pen.fillStyle = inkOf(isOver ? 1 : load);
  if (isLabelled) drawLabel(pen, index, width, height);
  else if (!isReady) pen.stroke(new Path2D(`M0 0L${width} ${height}M0 ${height}L${width} 0`));
  else if (isOver) pen.fillRect(0.42 * width, 0.2 * height, 0.16 * width, 0.6 * height);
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
  pen.strokeStyle = ALARM;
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
  Object.assign(byId("marker").style, {
    translate: `${x}px ${y}px`,
    width: `${grid.width}px`,
    height: `${grid.height}px`,
  });
  show(
    "map-caption",
    chosen in fleet.names && `${fleet.names[chosen]}: ${[loadText(chosen), ...statesOf(chosen)].join(", ")}`,
  );
}

function open(index) {
  if (index in fleet.names) go(panelHash("Cluster", fleet.names[index]));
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
  const notReady = fleet.ready.filter((ready) => !ready).length;
  show("map-summary", `${counted(fleet.names.length, "cluster")}, ${count(notReady)} not ready`);
  draw();
}
