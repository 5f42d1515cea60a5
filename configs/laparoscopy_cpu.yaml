# Instruments in five laparoscopic operations, in under ten minutes on two CPU cores.
data:
  root:  # The folder that holds one folder per operation.
  images: "{group}/images/{name}.jpg"
  labels: "{group}/masks/{name}.png"
  classes: {background: 0, instrument: 255}
  split: {validation: [rektum_3]}

model: {name: raunet}
preprocess: {size: [160, 192]}
augment: {rotation: 25, zoom: 0.25, shift: 0.05, mirror: [0, 1], blur: 0, noise: 0, colour: 0.15, brightness: 0.4, intensity_share: 0.4}
loss: {name: cel_dice, alpha: 0.4}
optimiser: {learning_rate: 5e-4, warmup_steps: 25}
train: {steps: 540, batch_size: 4}
predict: {mirror: true}
