// The 3D view. Its axes point to the patient's left, back and head.
const OPACITY = { lesion: 1, vessel: 1, kidney: 0.4, other: 0.2 };
const EYES = { front: [0, -1, 0], back: [0, 1, 0], left: [1, 0, 0], right: [-1, 0, 0], above: [0, -0.02, 1] };
const inScene = ([x, y, z]) => ({ x, y, z: -z });

async function meshTrace({ vertices, faces, low, step, colour, role }) {
  const thirds = (all) => [0, 1, 2].map((n) => all.slice((n * all.length) / 3, ((n + 1) * all.length) / 3));
  const [i, j, k] = thirds(new Uint32Array(await unpacked(faces)));
  const [x, y, down] = thirds(new Uint16Array(await unpacked(vertices))).map((levels, axis) =>
    Float32Array.from(levels, (level) => low[axis] + level * step));
  // With nothing to see inside them, organs are clearer when they are solid.
  const seeThrough = data.structures.some((each) => OPACITY[each.role] === 1);
  return {
    type: "mesh3d", x, y, z: down.map((value) => -value), i, j, k,
    color: colour,
    opacity: seeThrough ? OPACITY[role] : 1,
    hoverinfo: "skip",
    lighting: { ambient: 0.45, diffuse: 0.75, specular: 0.2, roughness: 0.5, vertexnormalsepsilon: 0, facenormalsepsilon: 0 },
    lightposition: { x: 2e4, y: 3e4, z: -1e5 },
  };
}

// Gives the functions that change the view. `choose` is told of a click on a lesion's number.
async function startModel(scene, state, choose) {
  const library = document.createElement("script");
  library.textContent = new TextDecoder().decode(await unpacked($("#library").textContent));
  document.head.append(library);

  const traces = await Promise.all(data.structures.map(meshTrace));
  // Fixed ranges keep the model still, and to scale, when a structure is hidden.
  const bounds = ["x", "y", "z"].map((axis) => [Math.min, Math.max].map((end) =>
    end(...traces.map((trace) => trace[axis].reduce((a, b) => end(a, b))))));
  const margin = 0.06 * Math.max(...bounds.map(([low, high]) => high - low));
  const ranges = bounds.map(([low, high]) => [low - margin, high + margin]);
  const sizes = ranges.map(([low, high]) => high - low);
  const middle = ranges.map(([low, high]) => (low + high) / 2);
  const [xaxis, yaxis, zaxis] = ranges.map((range) => ({ range, visible: false, showspikes: false }));
  const [x, y, z] = sizes.map((size) => size / Math.max(...sizes));

  const camera = (side) => {
    const wide = Math.max(x, y) * Math.max(1, scene.clientHeight / scene.clientWidth);
    const distance = 1.2 * Math.max(side === "above" ? y : z, 0.75 * wide) + 0.3 * (side === "above" ? z : Math.min(x, y));
    const [ex, ey, ez] = EYES[side].map((part) => part * distance);
    return { eye: { x: ex, y: ey, z: ez }, center: { x: 0, y: 0, z: 0 }, up: { x: 0, y: 0, z: 1 } };
  };
  // Plotly reads its labels as HTML, so they hold only numbers and these letters.
  const letters = [["R", "L"], ["A", "P"], ["I", "S"]].flatMap((pair, axis) =>
    pair.map((text, end) => {
      const [x, y, z] = middle.with(axis, ranges[axis][end]);
      return { x, y, z, text, showarrow: false, font: { color: "#ffd866", size: 14, weight: 700 } };
    }));
  const numbers = () => data.lesions.flatMap((voxel, index) => {
    const chosen = index === state.lesion;
    if ((index >= data.numbered && !chosen) || state.hidden.has(state.classAt(voxel))) return [];
    return {
      ...inScene(voxel.map((place, axis) => place * data.steps[axis])),
      text: String(index + 1), captureevents: true, ax: 26, ay: -26, arrowhead: 0, arrowwidth: 1,
      arrowcolor: "#fff", borderpad: 2, bordercolor: "#fff",
      bgcolor: chosen ? "#fff" : "#161a21", font: { color: chosen ? "#000" : "#fff", size: 12 },
    };
  });
  // The two letters on the line of sight would lie on top of the model.
  const labels = ({ eye }) => {
    const sight = [eye.x, eye.y, eye.z];
    const across = (_, n) => Math.abs(sight[Math.floor(n / 2)]) < 0.85 * Math.hypot(...sight);
    return [...letters.map((letter, n) => ({ ...letter, visible: across(letter, n) })), ...numbers()];
  };

  let seen = camera("front");
  const view = { xaxis, yaxis, zaxis, aspectratio: { x, y, z }, dragmode: "turntable", hovermode: false };
  const draw = () => Plotly.react(
    scene,
    traces.map((trace, n) => ({ ...trace, visible: !state.hidden.has(data.structures[n].number) })),
    { paper_bgcolor: "#1b212b", margin: { l: 0, r: 0, t: 0, b: 0 }, scene: { ...view, camera: seen, annotations: labels(seen) } },
    { displayModeBar: false, scrollZoom: false },
  );
  const relabel = () => Plotly.relayout(scene, { "scene.annotations": labels(seen) });
  await draw();
  scene.on("plotly_relayout", (change) => {
    if (!change["scene.camera"]) return;
    seen = change["scene.camera"];
    relabel();
  });
  // Plotly's own zoom leaps in a small view, and is undone when a label changes.
  scene.addEventListener("wheel", (event) => {
    event.preventDefault();
    const factor = 1.12 ** Math.sign(event.deltaY);
    const along = (axis) => seen.center[axis] + factor * (seen.eye[axis] - seen.center[axis]);
    const eye = { x: along("x"), y: along("y"), z: along("z") };
    Plotly.relayout(scene, { "scene.camera": { ...seen, eye } });
  }, { passive: false });
  scene.on("plotly_clickannotation", ({ annotation }) => choose(annotation.text - 1));
  new ResizeObserver(() => scene.clientWidth && Plotly.Plots.resize(scene)).observe(scene);
  return {
    draw,
    relabel,
    lookFrom(side) {
      seen = camera(side);
      draw();
    },
  };
}
