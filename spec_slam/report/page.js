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
const figures = {
  "Frames tracked": `${summary.tracked} of ${summary.frames}`,
  Distance: summary.metric_scale ? `${summary.distance_m.toFixed(1)} m` : "unknown scale",
  Keyframes: summary.keyframes,
  Landmarks: summary.landmarks,
  Loops: summary.loops,
  "Unjoined sub-maps": summary.unjoined_submaps,
  Warnings: summary.warnings?.length ?? 0,
};
for (const [name, value] of Object.entries(figures)) {
  const figure = add(part("figures"), "div");
  add(figure, "dt", { textContent: name });
  add(figure, "dd", { textContent: value });
}
for (const textContent of summary.warnings ?? []) add(part("warnings"), "li", { textContent });

const gl = part("scene").getContext("webgl2", { preserveDrawingBuffer: true });
const scene = gl && new Scene(part("scene"), gl, run.layers);
if (!scene) part("hint").textContent = "The 3D view needs a browser with WebGL 2.";
for (const layer of scene?.layers ?? []) {
  const label = add(part("layers"), "label");
  add(label, "input", { type: "checkbox", checked: !layer.hidden }).onchange = ({ target }) => {
    layer.hidden = !target.checked;
    scene.draw();
  };
  label.append(` ${layer.name}`);
}
const cameras = run.cameras && decoded(run.cameras, Float32Array);
showTimeline(part("timeline"), run, (at) => cameras && scene?.showCamera(cameras.subarray(12 * at)));

if (run.error) {
  part("error").textContent = run.error.headline;
  if (run.error.table === null) add(part("error"), "p", { textContent: "For evo's figures too: pip install '.[evo]'" });
  for (const cells of run.error.table ?? []) {
    const row = part("errors").insertRow();
    for (const textContent of cells) add(row, "td", { textContent });
  }
}
for (const [seconds, jpeg] of run.overlays) {
  const figure = add(part("overlays"), "figure");
  add(figure, "img", { src: `data:image/jpeg;base64,${jpeg}`, alt: "The camera's view, with the mask" });
  add(figure, "figcaption", { textContent: `${seconds} s` });
}
run.grids.forEach((grid, storey) => {
  const picture = { src: `data:image/png;base64,${grid}`, alt: `The occupancy grid of storey ${storey + 1}` };
  part("grids").append(Object.assign(new Image(), picture));
});
