// Fills the page from `run`.

function part(id) {
  const element = document.getElementById(id);
  element.closest("section")?.removeAttribute("hidden");
  return element;
}

function add(parent, tag, fields = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), fields));
}

const { summary } = run;
document.title = part("title").textContent = summary.input ? `spec_slam: ${summary.input}` : "spec_slam";
part("verdict").textContent = summary.verdict;
part("verdict").className = summary.outcome;
const figures = {
  "In the map in the end": `${summary.tracked} of ${summary.frames}`,
  "Placed live": `${summary.live_states.tracking + summary.live_states.coasting} of ${summary.frames}`,
  Distance: summary.metric_scale ? `${summary.distance_m.toFixed(1)} m` : "unknown scale",
  Parts: summary.unjoined_submaps + (summary.tracked > 0),
  [summary.loaded_map ? "Landmarks, with those loaded" : "Landmarks"]: run.counts.Landmarks,
  Loops: run.counts.Loops,
};
for (const [name, value] of Object.entries(figures)) {
  const figure = add(part("figures"), "div");
  add(figure, "dt", { textContent: name });
  add(figure, "dd", { textContent: value });
}
for (const textContent of summary.warnings ?? []) add(part("warnings"), "li", { textContent });

const gl = part("scene").getContext("webgl2", { preserveDrawingBuffer: true });
const scene = gl && new Scene(part("scene"), gl, run.layers, summary.metric_scale ? "m" : "units");
if (!scene) part("hint").textContent = "The 3D view needs a browser with WebGL 2.";
for (const layer of scene?.layers ?? []) {
  const label = add(part("layers"), "label");
  add(label, "input", { type: "checkbox", checked: !layer.hidden }).onchange = ({ target }) => {
    layer.hidden = !target.checked;
    scene.draw();
  };
  if (layer.swatch) add(label, "i").style.background = `rgb(${layer.swatch})`;
  label.append(` ${layer.name}`);
}
for (const state of new Set([...run.states, ...run.endings])) {
  const entry = add(part("states"), "span");
  add(entry, "i").style.background = STATE_COLOURS[state];
  entry.append(` ${state}`);
}
const plans = run.plans.map((plan) => {
  const view = part("plans").appendChild(part("plan").content.firstElementChild.cloneNode(true));
  return new Plan(view.querySelector("canvas"), plan);
});

// The timeline, the pictures and both maps follow one cursor.
const cameras = decoded(run.cameras, Float32Array);
function pointAt(column) {
  const pose = Number.isNaN(cameras[12 * column]) ? null : cameras.subarray(12 * column);
  drawTimeline(part("timeline"), run, column);
  scene?.showCamera(pose);
  for (const plan of plans) plan.showCamera(run.endings[column] == "in the map" ? pose : null);
  const gaps = run.overlays.map(([at]) => Math.abs(at - column)), nearest = gaps.indexOf(Math.min(...gaps));
  document.querySelectorAll("#overlays figure").forEach((figure, at) => figure.classList.toggle("nearest", at == nearest));
}
showTimeline(part("timeline"), run, pointAt);

if (run.error) {
  part("error").textContent = run.error.headline;
  if (run.error.table === null) add(part("error"), "p", { textContent: "For evo's figures too: pip install '.[evo]'" });
  for (const cells of run.error.table ?? []) {
    const row = part("errors").insertRow();
    for (const textContent of cells) add(row, "td", { textContent });
  }
}
for (const [column, isLoss, jpeg] of run.overlays) {
  const figure = add(part("overlays"), "figure", { tabIndex: 0, className: isLoss ? "loss" : "" });
  add(figure, "img", { src: `data:image/jpeg;base64,${jpeg}`, alt: "The camera's view" });
  add(figure, "figcaption", { textContent: `${run.seconds[column].toFixed(1)} s${isLoss ? ": the place was lost" : ""}` });
  figure.onpointerenter = figure.onfocus = () => pointAt(column);
}
