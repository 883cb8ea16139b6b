// The state and each series over time, with a cursor that reads them off.

const STATE_COLOURS = {
  tracking: "#3fb96b", coasting: "#e8c547", lost: "#e5484d", initialising: "#7d8594", dropped: "#d98bb5",
  "in the map": "#50aaff", "in another part": "#be82eb", "no pose": "#444a57",
};
const ROW_PX = 72, STATE_PX = 86, AXIS_PX = 24, MARGIN_PX = 10;

function drawTimeline(canvas, run, cursor) {
  const series = Object.entries(run.series), { seconds } = run, duration = seconds.at(-1) || 1;
  const width = canvas.clientWidth, height = STATE_PX + ROW_PX * series.length + AXIS_PX, pen = canvas.getContext("2d");
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "13px system-ui, sans-serif";
  const x = (time) => MARGIN_PX + ((width - 2 * MARGIN_PX) * time) / duration;
  const box = (colour, ...area) => {
    pen.fillStyle = colour;
    pen.fillRect(...area);
  };
  const label = (text, left, baseline, align = "left") => {
    Object.assign(pen, { fillStyle: "#c5cad3", textAlign: align });
    pen.fillText(text, left, baseline);
  };

  const pointed = cursor !== undefined;
  [["Live", run.states], ["In the end", run.endings]].forEach(([name, states], row) => {
    label(pointed ? `${name}, at ${seconds[cursor]} s: ${states[cursor]}` : name, MARGIN_PX, 18 + 40 * row);
    for (const [state, colour] of Object.entries(STATE_COLOURS)) {
      seconds.forEach((time, at) => {
        const span = Math.max(x(seconds[at + 1] ?? time) - x(time), 0) + 1.5;
        if (states[at] == state) box(colour, x(time), 25 + 40 * row, span, 14);
      });
    }
  });
  series.forEach(([name, values], row) => {
    const bottom = STATE_PX + ROW_PX * (row + 1), sorted = values.filter((value) => value !== null).sort((a, b) => a - b);
    // One spike, such as the first frame's latency, would flatten the rest.
    const peak = sorted.at(-1) ?? 0, most = Math.min(peak, 2 * sorted[Math.floor(0.98 * sorted.length)] || peak);
    box("#3a3f4a", MARGIN_PX, bottom, width - 2 * MARGIN_PX, 1);
    pen.beginPath();
    values.forEach((value, at) => {
      const y = bottom - ((ROW_PX - 24) * Math.min(value, most)) / (most || 1);
      pen[value === null || values[at - 1] === null ? "moveTo" : "lineTo"](x(seconds[at]), y);
    });
    pen.strokeStyle = "#50aaff";
    pen.stroke();
    label(pointed ? `${name}: ${values[cursor] ?? "none"}` : name, MARGIN_PX, bottom - ROW_PX + 18);
    label(`up to ${peak}${peak > most ? `, cut at ${most}` : ""}`, width - MARGIN_PX, bottom - ROW_PX + 18, "right");
  });
  for (const share of [0, 0.25, 0.5, 0.75, 1]) {
    label(`${(share * duration).toFixed(1)} s`, x(share * duration), height - 7, { 0: "left", 1: "right" }[share] ?? "center");
  }
  for (const at of run.loops) box("#ff9600", x(seconds[at]), 22, 1.5, height - AXIS_PX - 22);
  if (pointed) box("#ffffff", x(seconds[cursor]), 22, 1, height - AXIS_PX - 22);
}

function showTimeline(canvas, run, onCursor) {
  new ResizeObserver(() => drawTimeline(canvas, run)).observe(canvas.parentElement);
  canvas.onpointerdown = canvas.onpointermove = ({ offsetX }) => {
    const time = (run.seconds.at(-1) * (offsetX - MARGIN_PX)) / (canvas.clientWidth - 2 * MARGIN_PX);
    onCursor(Math.max(run.seconds.findLastIndex((each) => each <= time), 0));
  };
}
