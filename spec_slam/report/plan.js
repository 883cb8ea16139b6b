// A storey's floor plan, which can be moved and zoomed.

class Plan {
  constructor(canvas, { png, origin, size }) {
    Object.assign(this, { canvas, origin, size, image: new Image() });
    this.image.onload = () => this.draw();
    this.image.src = `data:image/png;base64,${png}`;
    steer(canvas, this);
    this.reset();
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  pxPerM() {
    return 0.96 * this.magnified * Math.min(this.canvas.clientWidth / this.size[0], this.canvas.clientHeight / this.size[1]);
  }

  reset() {
    Object.assign(this, { magnified: 1, centre: this.size.map((side) => side / 2) });
    this.draw();
  }

  zoom(factor) {
    this.magnified = Math.max(0.5, Math.min(60, this.magnified * factor));
    this.draw();
  }

  drag({ movementX, movementY }) {
    this.centre = [this.centre[0] - movementX / this.pxPerM(), this.centre[1] - movementY / this.pxPerM()];
    this.draw();
  }

  showCamera(pose) {
    this.spot = pose && [pose[3] - this.origin[0], this.origin[1] + this.size[1] - pose[7]];
    this.draw();
  }

  draw() {
    const { canvas } = this, pen = canvas.getContext("2d"), scale = this.pxPerM() * devicePixelRatio;
    [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map((side) => side * devicePixelRatio);
    pen.setTransform(scale, 0, 0, scale, canvas.width / 2 - scale * this.centre[0], canvas.height / 2 - scale * this.centre[1]);
    pen.imageSmoothingEnabled = scale * this.size[0] < this.image.width;
    if (this.image.complete) pen.drawImage(this.image, 0, 0, ...this.size);
    if (this.spot) {
      pen.fillStyle = "#e5484d";
      pen.arc(...this.spot, 6 / this.pxPerM(), 0, 7);
      pen.fill();
    }
    showScale(canvas, this.pxPerM(), "m");
  }
}
