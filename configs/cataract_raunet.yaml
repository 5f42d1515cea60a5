# RAUNet on CaDIS, finding instruments of any kind. It is short enough for its studies to run on a CPU.
data:
  root:  # The folder that holds Video01 and the rest.
  images: "{group}/Images/{name}.png"
  labels: "{group}/Labels/{name}.png"
  classes:
    background: [0, 1, 2, 3, 4, 5, 6]
    instrument:
      [7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35]
  split:
    train: [Video01, Video22, Video24]
    validation: [Video12]

model: {name: raunet}
preprocess: {size: [96, 160], crop_borders: false}
augment:
  {rotation: 20, zoom: 0.2, spatial_share: 0.3, mirror: [1], blur: 0, noise: 0, gamma: 0, colour: 0.05}
loss: {name: cel_dice, alpha: 0.2}
optimiser: {learning_rate: 2e-3, encoder_factor: 0.15, warmup_steps: 20, clip_norm: 2}
train: {steps: 240, min_batch_size: 8}
