# The Decathlon's hippocampus set (task 4), in under ten minutes on two CPU cores.
data:
  root:  # The folder with dataset.json.

model: {name: resunet, widths: [16, 32, 64, 96], depth: 1}
patches: {size: [32, 48, 32], foreground: 0}
augment: {rotation: 12, zoom: 0.1, spatial_share: 0.4, mirror: [], blur: 0, gamma: 0.2, intensity_share: 0.15}
loss: {name: cel_dice, alpha: 0.5, entropy: {}}
optimiser: {learning_rate: 6e-3, warmup_steps: 30, weight_decay: 0.05}
train: {steps: 1450, min_batch_size: 2, validate_every: 1450}
predict: {window: [48, 64, 48]}
