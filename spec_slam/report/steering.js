// How the 3D view and the floor plan are steered, and their scale bar.

// `view` has drag(event), zoom(factor) and reset(). The wheel alone keeps scrolling the page.
function steer(canvas, view, keys = {}) {
  canvas.tabIndex = 0;
  canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointermove = (event) => event.buttons && view.drag(event);
  canvas.onwheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // a trackpad's pinch comes with Ctrl
    event.preventDefault();
    view.zoom(Math.exp(-Math.max(-25, Math.min(25, event.deltaMode ? 25 * event.deltaY : event.deltaY)) / 150));
  };
  const actions = { "+": () => view.zoom(1.3), "=": () => view.zoom(1.3), "-": () => view.zoom(1 / 1.3), r: () => view.reset(), ...keys };
  canvas.onkeydown = (event) => {
    const step = { ArrowLeft: [-30, 0], ArrowRight: [30, 0], ArrowUp: [0, -30], ArrowDown: [0, 30] }[event.key];
    if (event.ctrlKey || event.metaKey || !(step || actions[event.key])) return;
    event.preventDefault();
    if (step) view.drag({ buttons: 1, shiftKey: event.shiftKey, movementX: step[0], movementY: step[1] });
    else actions[event.key]();
  };
  for (const button of canvas.parentElement.querySelectorAll("button")) button.onclick = () => actions[button.value]();
}

function showScale(canvas, pxPerUnit, unit) {
  const power = 10 ** Math.floor(Math.log10(120 / pxPerUnit));
  const length = power * [5, 2, 1].find((each) => each * power * pxPerUnit <= 120.01);
  const bar = canvas.parentElement.querySelector(".scale");
  bar.textContent = `${+length.toPrecision(1)} ${unit}`;
  bar.style.width = `${length * pxPerUnit}px`;
}
