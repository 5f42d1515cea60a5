// What page.py put in the page. Places are by column, row and slice: to the left, back and feet.
const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];
const data = JSON.parse($("#data").textContent);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function blobOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Blob([bytes]);
}

function unpacked(base64) {
  const stream = blobOf(base64).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).arrayBuffer();
}

// The grey levels of a volume, from its axial slices.
async function greyLevels(files) {
  const [width, height] = data.size;
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const pen = canvas.getContext("2d", { willReadFrequently: true });
  const volume = new Uint8Array(width * height * files.length);
  let next = 0;
  for (const picture of await Promise.all(files.map((file) => createImageBitmap(blobOf(file))))) {
    pen.drawImage(picture, 0, 0);
    picture.close();
    const pixels = pen.getImageData(0, 0, width, height).data;
    for (let i = 0; i < pixels.length; i += 4) volume[next++] = pixels[i];
  }
  return volume;
}
