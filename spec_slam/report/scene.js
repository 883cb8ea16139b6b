// The 3D view, in plain WebGL 2. The map has z up.

const decoded = (text, Kind) => {
  const raw = atob(text), bytes = new Uint8Array(raw.length);
  for (let at = 0; at < raw.length; at++) bytes[at] = raw.charCodeAt(at);
  return new Kind(bytes.buffer);
};

const VERTEX_SHADER = `#version 300 es
  layout(location = 0) in vec3 point;
  layout(location = 1) in vec3 rgb;
  uniform mat3 axes; uniform vec3 centre; uniform float range, aspect, size;
  out vec3 colour, seen;
  void main() {
    seen = (point - centre) * axes / range + vec3(0, 0, 1);
    colour = rgb;
    gl_Position = vec4(2.2 * seen.x / aspect, 2.2 * seen.y, seen.z - 0.04, seen.z);
    gl_PointSize = size;
    if (size > 8.0) gl_Position.z = -0.99 * seen.z; // marks are never hidden
  }`;
const FRAGMENT_SHADER = `#version 300 es
  precision highp float;
  in vec3 colour, seen; uniform bool shaded; out vec4 pixel;
  void main() {
    float facing = shaded ? abs(dot(normalize(cross(dFdx(seen), dFdy(seen))), normalize(seen))) : 1.0;
    pixel = vec4(colour * (0.65 + 0.45 * facing), 1);
  }`;

class Scene {
  constructor(canvas, gl, layers, unit) {
    Object.assign(this, { canvas, gl, unit, program: gl.createProgram() });
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.program, shader);
    }
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
    gl.enable(gl.DEPTH_TEST);
    gl.enable(gl.CULL_FACE); // so that near walls and the ceiling do not hide the room
    this.layers = layers.map((layer) => this.upload({
      ...layer,
      points: decoded(layer.points, Float32Array),
      colours: decoded(layer.colours, Uint8Array),
      faces: layer.faces && decoded(layer.faces, Uint32Array),
    })).filter((layer) => layer.points.length);
    this.camera = this.upload({ mode: "LINES", points: new Float32Array(48), colours: new Uint8Array(48).fill(255), hidden: true });
    steer(canvas, this, { t: () => this.reset(Math.PI / 2, Math.PI / 2) });
    this.reset();
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  upload(layer) {
    const gl = this.gl, buffer = (target, data) => {
      const made = gl.createBuffer();
      gl.bindBuffer(target, made);
      gl.bufferData(target, data, gl.STATIC_DRAW);
      return made;
    };
    gl.bindVertexArray((layer.arrays = gl.createVertexArray()));
    [layer.buffer] = [[layer.points, gl.FLOAT], [layer.colours, gl.UNSIGNED_BYTE]].map(([data, kind], slot) => {
      const made = buffer(gl.ARRAY_BUFFER, data);
      gl.enableVertexAttribArray(slot);
      gl.vertexAttribPointer(slot, 3, kind, slot > 0, 0, 0);
      return made;
    });
    if (layer.faces) buffer(gl.ELEMENT_ARRAY_BUFFER, layer.faces);
    return layer;
  }

  zoom(factor) {
    this.range = Math.max(this.fitted / 200, Math.min(5 * this.fitted, this.range / factor));
    this.draw();
  }

  // Takes in what is shown, but for its stray few percent, and every mark.
  reset(yaw = 0, pitch = 0.9) {
    Object.assign(this, { yaw, pitch });
    const bounds = [0, 1, 2].map((axis) => {
      const ends = this.layers.filter((layer) => !layer.hidden).flatMap((layer) => {
        const step = 3 * Math.ceil(layer.points.length / 6000);
        const values = layer.points.filter((_, at) => at % step == axis).sort();
        const stray = layer.mode == "LINE_STRIP" ? 0 : Math.floor(0.02 * values.length);
        return [values[stray], values.at(-1 - stray)];
      });
      return ends.length ? [Math.min(...ends), Math.max(...ends)] : [0, 0];
    });
    this.centre = bounds.map(([low, high]) => (low + high) / 2);
    const axes = this.axes(), aspect = this.canvas.clientWidth / this.canvas.clientHeight;
    const needed = [...Array(8).keys()].map((corner) => {
      const [x, y, z] = [0, 3, 6].map((row) =>
        bounds.reduce((sum, ends, axis) => sum + (ends[(corner >> axis) & 1] - this.centre[axis]) * axes[row + axis], 0));
      return 2.35 * Math.max(Math.abs(x) / aspect, Math.abs(y)) - z;
    });
    this.range = this.fitted = Math.max(...needed) || 1;
    this.draw();
  }

  // Right, up and forward.
  axes() {
    const [cy, sy, cp, sp] = [Math.cos(this.yaw), Math.sin(this.yaw), Math.cos(this.pitch), Math.sin(this.pitch)];
    return [sy, -cy, 0, cy * sp, sy * sp, cp, cy * cp, sy * cp, -sp];
  }

  drag({ buttons, shiftKey, movementX, movementY }) {
    if (shiftKey || buttons != 1) {
      const axes = this.axes(), step = this.range / this.canvas.clientHeight;
      this.centre = this.centre.map((at, axis) => at + step * (movementY * axes[3 + axis] - movementX * axes[axis]));
    } else {
      this.yaw -= movementX / 200;
      this.pitch = Math.max(-1.57, Math.min(1.57, this.pitch + movementY / 200));
    }
    this.draw();
  }

  // `pose` is the top three rows of T_map_camera, if there is one.
  showCamera(pose) {
    this.camera.hidden = !pose;
    if (!pose) return this.draw();
    const corners = [[0, 0, 0], [-4, -3, 6], [4, -3, 6], [4, 3, 6], [-4, 3, 6]], size = this.range / 200;
    const points = [0, 1, 0, 2, 0, 3, 0, 4, 1, 2, 2, 3, 3, 4, 4, 1].flatMap((corner) =>
      [0, 4, 8].map((row) => corners[corner].reduce((sum, each, at) => sum + size * each * pose[row + at], pose[row + 3])));
    this.gl.bindBuffer(this.gl.ARRAY_BUFFER, this.camera.buffer);
    this.gl.bufferSubData(this.gl.ARRAY_BUFFER, 0, new Float32Array(points));
    this.draw();
  }

  draw() {
    const { gl, canvas } = this, uniform = (name) => gl.getUniformLocation(this.program, name);
    [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map((side) => side * devicePixelRatio);
    gl.viewport(0, 0, canvas.width, canvas.height);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniformMatrix3fv(uniform("axes"), false, this.axes());
    gl.uniform3fv(uniform("centre"), this.centre);
    gl.uniform1f(uniform("range"), this.range);
    gl.uniform1f(uniform("aspect"), canvas.width / canvas.height);
    for (const layer of [...this.layers, this.camera].filter((each) => !each.hidden)) {
      gl.bindVertexArray(layer.arrays);
      gl.uniform1f(uniform("size"), layer.size ? layer.size * devicePixelRatio : 3);
      gl.uniform1i(uniform("shaded"), Boolean(layer.faces));
      if (layer.faces) gl.drawElements(gl.TRIANGLES, layer.faces.length, gl.UNSIGNED_INT, 0);
      else gl.drawArrays(gl[layer.mode], 0, layer.points.length / 3);
    }
    this.drawLabels();
    showScale(canvas, (1.1 * canvas.clientHeight) / this.range, this.unit);
  }

  drawLabels() {
    const axes = this.axes(), { clientWidth, clientHeight } = this.canvas;
    const taken = [], labels = this.layers.flatMap((layer) => (layer.hidden ? [] : (layer.labels ?? [])));
    this.canvas.nextElementSibling.replaceChildren(...labels.flatMap(([textContent, point]) => {
      const [x, y, z] = [0, 3, 6].map((row) => point.reduce((sum, at, axis) => sum + (at - this.centre[axis]) * axes[row + axis], 0));
      const scale = (1.1 * clientHeight) / (z + this.range), label = Object.assign(document.createElement("span"), { textContent });
      const left = clientWidth / 2 + scale * x;
      let top = clientHeight / 2 - scale * y - 5;
      while (taken.some(([across, down]) => Math.abs(across - left) < 70 && Math.abs(down - top) < 13)) top -= 13;
      taken.push([left, top]);
      Object.assign(label.style, { left: `${left}px`, top: `${top}px` });
      return scale > 0 ? [label] : [];
    }));
  }
}
