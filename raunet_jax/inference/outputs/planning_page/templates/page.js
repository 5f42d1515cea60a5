// Ties the views to the controls.
const state = {
  voxel: data.size.map((length) => Math.floor(length / 2)),
  lesion: null,
  hidden: new Set(),
  labels: new Uint8Array(await unpacked(data.labels)),
  grey: data.channels.length ? await greyLevels(data.channels[0]) : null,
  classAt: ([x, y, z]) => state.labels[(z * data.size[1] + y) * data.size[0] + x],
};
const planes = { axial: [0, 1, 2], coronal: [0, 2, 1], sagittal: [1, 2, 0] };
const views = Object.entries(planes).map(([id, axes]) => new SliceView($(`#${id}`), axes, state, goTo));
const cards = $$("#lesions li");
let model = null;

// A view that was clicked on stays still under the pointer.
function goTo(voxel, clicked) {
  state.voxel = voxel.map((index, axis) => clamp(index, 0, data.size[axis] - 1));
  for (const view of views) {
    if (view !== clicked) view.focus = state.voxel;
    view.draw();
  }
}

function choose(index) {
  cards[state.lesion]?.classList.remove("chosen");
  cards[index].classList.add("chosen");
  state.lesion = index;
  goTo(data.lesions[index]);
  model?.relabel();
}

function readControls() {
  state.zoom = $("#zoom").valueAsNumber;
  state.brightness = $("#brightness").valueAsNumber;
  state.gain = 2 ** ($("#contrast").valueAsNumber / 100);
  state.outlines = $("#outlines").checked;
  state.hidden = new Set($$("#structures input:not(:checked)").map((box) => Number(box.value)));
  goTo(state.voxel);
}

$("#tools").addEventListener("input", readControls);
$("#channel").addEventListener("change", async ({ target }) => {
  state.grey = await greyLevels(data.channels[target.selectedIndex]);
  readControls();
});
$("#structures").addEventListener("change", () => {
  readControls();
  model?.draw();
});
cards.forEach((card, index) => card.addEventListener("click", () => choose(index)));
for (const button of $$("[data-side]")) {
  button.addEventListener("click", () => model?.lookFrom(button.dataset.side));
}
for (const button of $$(".enlarge")) {
  button.addEventListener("click", () => {
    button.textContent = button.closest(".view").classList.toggle("large") ? "Show all" : "Enlarge";
  });
}

readControls();
if (cards.length) choose(0);

const status = $("#status");
if (!data.structures.length) {
  status.textContent = "The model outlined nothing in this scan.";
} else if (!document.createElement("canvas").getContext("webgl")) {
  status.textContent = "The 3D view needs WebGL, which is off in this browser. The slices and measures do not.";
} else {
  status.textContent = "Loading…";
  model = await startModel($("#scene"), state, (index) => {
    choose(index);
    cards[index].scrollIntoView({ block: "nearest" });
  });
  status.hidden = true;
}
$(".sides").style.visibility = model ? "" : "hidden";
document.body.dataset.ready = "true";
