// Trains the network of spiral.c a few steps a frame, and draws it. The build makes spiral.js, which has loadSpiral.
"use strict";

const ARM_COLORS = [[0, 114, 178], [230, 159, 0], [0, 158, 115]];
const SURE_OPACITY = 100; // of 255
const REACH = 1.2; // the picture shows x and y from -REACH to REACH
const CELLS = 160; // along each side of the map
const DOT_RADIUS = 0.017;
const STEPS_PER_SECOND = 60; // slow enough to watch
const MOST_STEPS_PER_FRAME = 8; // so that a slow device, or a tab that was hidden, does not try to catch up
const LAST_STEP = 1000;

const element = (id) => document.getElementById(id);

let wasm;
let seed = 0;
let step = 0;
let paused = false;
let nextFrame;

function fail(text) {
  cancelAnimationFrame(nextFrame);
  element("demo").hidden = true;
  element("message").className = "failed";
  element("message").textContent = text;
}

// Valid until the next call into the module, which may move its memory.
const floatsAt = (address, count) => new Float32Array(wasm.HEAPF32.buffer, address, count);

function drawPoints() {
  const svg = element("points");
  const count = wasm._spiral_point_count();
  const points = floatsAt(wasm._spiral_points(), 2 * count);
  svg.setAttribute("viewBox", `${-REACH} ${-REACH} ${2 * REACH} ${2 * REACH}`);
  for (let i = 0; i < count; i++) {
    const dot = document.createElementNS(svg.namespaceURI, "circle");
    dot.setAttribute("cx", points[2 * i]);
    dot.setAttribute("cy", points[2 * i + 1]);
    dot.setAttribute("r", DOT_RADIUS);
    dot.setAttribute("fill", `rgb(${ARM_COLORS[i % ARM_COLORS.length]})`);
    svg.append(dot);
  }
}

// A cell has the color of its likeliest arm, as strong as that arm's lead over the next. So the boundary is clear.
function drawMap() {
  const arms = ARM_COLORS.length;
  const probabilities = floatsAt(wasm._spiral_map(CELLS, REACH), CELLS * CELLS * arms);
  const image = new ImageData(CELLS, CELLS);
  for (let cell = 0; cell < CELLS * CELLS; cell++) {
    let winner = 0;
    let best = 0;
    let second = 0;
    for (let arm = 0; arm < arms; arm++) {
      const probability = probabilities[cell * arms + arm];
      second = Math.max(second, Math.min(best, probability));
      if (probability > best) {
        best = probability;
        winner = arm;
      }
    }
    image.data.set(ARM_COLORS[winner], 4 * cell);
    image.data[4 * cell + 3] = SURE_OPACITY * (best - second);
  }
  element("map").getContext("2d").putImageData(image, 0, 0);
}

function draw() {
  drawMap();
  element("step").textContent = step;
  element("loss").textContent = wasm._spiral_loss().toFixed(4);
  element("accuracy").textContent = `${(100 * wasm._spiral_accuracy()).toFixed(1)}%`;
  element("pause").textContent = step === LAST_STEP ? "Done" : paused ? "Resume" : "Pause";
  element("pause").disabled = step === LAST_STEP;
  const error = wasm.UTF8ToString(wasm._spiral_error());
  if (error) throw new Error(error);
}

// Draws the network, and goes on training unless it is paused or done.
function run(since = performance.now()) {
  cancelAnimationFrame(nextFrame);
  draw();
  if (!paused && step < LAST_STEP) nextFrame = requestAnimationFrame((now) => train(since, now));
}

function train(since, now) {
  const due = Math.round(((now - since) / 1000) * STEPS_PER_SECOND);
  if (due < 1) {
    nextFrame = requestAnimationFrame((later) => train(since, later));
    return;
  }
  const end = Math.min(step + due, step + MOST_STEPS_PER_FRAME, LAST_STEP);
  for (; step < end; step++) wasm._spiral_step();
  run(now);
}

function restart() {
  wasm._spiral_restart(seed++);
  step = 0;
  run();
}

function togglePause() {
  paused = !paused;
  run();
}

function start(module) {
  wasm = module;
  element("message").textContent = "";
  element("demo").hidden = false;
  element("map").width = CELLS;
  element("map").height = CELLS;
  element("pause").onclick = togglePause;
  element("restart").onclick = restart;
  addEventListener("error", (event) => fail(`Training stopped. ${event.message}`));
  restart();
  drawPoints();
}

async function load() {
  element("message").textContent = "Loading…";
  return loadSpiral();
}

function failToLoad(error) {
  fail(
    "The WebAssembly module could not be loaded. This page needs a browser with WebAssembly SIMD, and must come " +
      `from a server such as ./dev web, not from a file. The browser says: ${error.message ?? error}`,
  );
}

load()
  .then(start, failToLoad)
  .catch((error) => fail(`Training could not start. ${error.message}`));
