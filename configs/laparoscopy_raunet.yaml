# RAUNet on five laparoscopic operations, in under ten minutes on two CPU cores.
data:
  root:  # The folder that holds one folder per operation.
  images: "{group}/images/{name}.jpg"
  labels: "{group}/masks/{name}.png"
  classes: {background: 0, instrument: 255}
  split: {validation: [rektum_3]}

model: {name: raunet, project: true}
preprocess: {size: [128, 160], crop_borders: false}
augment:
  {rotation: 20, zoom: 0.2, spatial_share: 0.3, mirror: [0, 1], blur: 0, noise: 0, gamma: 0, colour: 0.05}
loss: {name: cel_dice, alpha: 0.3}
optimiser: {learning_rate: 2e-3, encoder_factor: 0.15, warmup_steps: 20, clip_norm: 2}
train: {steps: 440, min_batch_size: 8}
predict: {mirror: true}
