# The hippocampus set, as soon as two CPU cores can learn it: deep supervision, and no augmentation.
data:
  root:  # The folder with dataset.json.

model: {name: unet, widths: [16, 32, 64, 96], depth: 1, strided: true, deep_supervision: true}
patches: {size: [32, 48, 32], foreground: 0}
augment: {spatial_share: 0, intensity_share: 0}
loss: {name: cel_dice, alpha: 0.5}
optimiser: {learning_rate: 8e-3, warmup_steps: 30, weight_decay: 0.05}
train: {steps: 750, min_batch_size: 2}
predict: {window: [48, 64, 48]}
