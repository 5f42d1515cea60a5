// One plane through the volume, seen as a radiologist reads it.
class SliceView {
  // `axes` are the volume's that run across, down and through the screen.
  constructor(element, axes, state, goTo) {
    Object.assign(this, { element, axes, state });
    this.canvas = element.querySelector("canvas");
    this.slider = element.querySelector("input");
    this.plane = document.createElement("canvas");
    [this.plane.width, this.plane.height] = axes.map((axis) => data.size[axis]);

    const through = axes[2];
    const moveTo = (slice) => goTo(state.voxel.with(through, slice));
    this.slider.max = data.size[through] - 1;
    this.slider.addEventListener("input", () => moveTo(this.slider.valueAsNumber));
    this.canvas.addEventListener("keydown", (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10 }[event.key];
      if (!step) return;
      event.preventDefault();
      moveTo(state.voxel[through] + step);
    });
    this.canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      moveTo(state.voxel[through] + Math.sign(event.deltaY));
    }, { passive: false });
    this.canvas.addEventListener("click", (event) => {
      const voxel = [...state.voxel];
      [event.offsetX, event.offsetY].forEach((pixel, i) => {
        voxel[axes[i]] = Math.floor((pixel - this.corner[i]) / this.scale[i]);
      });
      goTo(voxel, this);
    });
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }

  // Sets the pixels that a voxel takes, and where the first one lies. Zooming keeps `focus` in view.
  fit(screen) {
    const axes = this.axes.slice(0, 2);
    const whole = Math.min(...axes.map((axis, i) => screen[i] / (data.size[axis] * data.steps[axis])));
    this.perMillimetre = whole * this.state.zoom;
    this.scale = axes.map((axis) => this.perMillimetre * data.steps[axis]);
    this.corner = axes.map((axis, i) => {
      const spare = screen[i] - data.size[axis] * this.scale[i];
      const centred = screen[i] / 2 - (this.focus[axis] + 0.5) * this.scale[i];
      return spare > 0 ? spare / 2 : clamp(centred, spare, 0);
    });
  }

  draw() {
    const { canvas, state, axes } = this;
    const slice = state.voxel[axes[2]];
    this.slider.value = slice;
    this.element.querySelector("output").value = `${slice + 1} / ${data.size[axes[2]]}`;
    const screen = [canvas.clientWidth, canvas.clientHeight];
    if (!screen[0] || !screen[1]) return;
    this.fit(screen);
    [canvas.width, canvas.height] = screen.map((length) => length * devicePixelRatio);
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    if (state.grey) this.drawImage(pen, this.cut(state.grey));
    if (state.outlines) {
      this.drawOutlines(pen, this.cut(state.labels));
      this.drawCross(pen);
    }
    this.drawRuler(pen, screen);
  }

  cut(volume) {
    const strides = [1, data.size[0], data.size[0] * data.size[1]];
    const [across, down, through] = this.axes.map((axis) => strides[axis]);
    const { width, height } = this.plane;
    const first = this.state.voxel[this.axes[2]] * through;
    const values = new Uint8Array(width * height);
    for (let y = 0; y < height; y++) {
      for (let x = 0; x < width; x++) values[y * width + x] = volume[first + y * down + x * across];
    }
    return values;
  }

  drawImage(pen, values) {
    const { width, height } = this.plane;
    const { gain, brightness } = this.state;
    const image = new ImageData(width, height);
    image.data.fill(255);
    values.forEach((value, i) => {
      const level = (value + brightness - 128) * gain + 128;
      image.data[4 * i] = image.data[4 * i + 1] = image.data[4 * i + 2] = level;
    });
    this.plane.getContext("2d").putImageData(image, 0, 0);
    pen.imageSmoothingQuality = "high";
    pen.drawImage(this.plane, ...this.corner, width * this.scale[0], height * this.scale[1]);
  }

  // Outlines run along the voxels' edges, since that is where the measures are taken.
  drawOutlines(pen, labels) {
    const { width, height } = this.plane;
    const shown = data.structures.filter(({ number }) => !this.state.hidden.has(number));
    const paths = new Map(shown.map(({ number }) => [number, new Path2D()]));
    const at = (x, y) => (x < 0 || y < 0 || x >= width || y >= height ? -1 : labels[y * width + x]);
    const place = (x, y) => [x, y].map((index, i) => this.corner[i] + index * this.scale[i]);
    const edge = (x, y, dx, dy) => {
      const here = at(x, y), beside = at(x - dy, y - dx);
      if (here === beside) return;
      for (const path of [paths.get(here), paths.get(beside)]) {
        path?.moveTo(...place(x, y));
        path?.lineTo(...place(x + dx, y + dy));
      }
    };
    for (let y = 0; y <= height; y++) {
      for (let x = 0; x <= width; x++) {
        edge(x, y, 1, 0);
        edge(x, y, 0, 1);
      }
    }
    // Where two structures meet, the later one's line is seen.
    const order = ["other", "kidney", "vessel", "lesion"];
    shown.sort((a, b) => order.indexOf(a.role) - order.indexOf(b.role));
    Object.assign(pen, { lineWidth: 1.6, lineCap: "square" });
    for (const { number, colour } of shown) {
      pen.strokeStyle = colour;
      pen.stroke(paths.get(number));
    }
  }

  // Marks where the other two planes lie, and leaves the place itself clear.
  drawCross(pen) {
    const [x, y] = [0, 1].map((i) => this.corner[i] + (this.state.voxel[this.axes[i]] + 0.5) * this.scale[i]);
    Object.assign(pen, { lineWidth: 1.2, strokeStyle: "#ffd866" });
    pen.beginPath();
    for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
      pen.moveTo(x + 7 * dx, y + 7 * dy);
      pen.lineTo(x + 15 * dx, y + 15 * dy);
    }
    pen.stroke();
  }

  drawRuler(pen, [width, height]) {
    const length = [100, 50, 20, 10, 5].find((mm) => mm * this.perMillimetre < width / 4) ?? 1;
    pen.fillStyle = "#000a";
    pen.fillRect(5, height - 29, Math.max(length * this.perMillimetre, 50) + 10, 25);
    Object.assign(pen, { fillStyle: "#fff", font: "12px system-ui" });
    pen.fillRect(10, height - 10, length * this.perMillimetre, 2);
    pen.fillText(`${length} mm`, 10, height - 15);
  }
}
