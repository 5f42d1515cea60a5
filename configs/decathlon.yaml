# The recommended recipe for volumes, on any Decathlon or nnU-Net folder.
data:
  root:  # The folder with dataset.json.

model:
  name: unet  # It beat the Res. U-Net in the `residual` study. That one is `model: {name: resunet}`.
  widths: [32, 64, 128, 256, 320]
  strided: true
  deep_supervision: true

# Spacing, intensity scale and patch size are planned from the data; `raunet check` shows them.
augment:
  mirror: [1, 2]  # Add 0, left-right, if no class is of one side of the body.

loss:
  name: cel_dice
  alpha: 0.5

optimiser:
  learning_rate: 2e-3
  warmup_steps: 200
  weight_decay: 0.05
  clip_norm: 12

# A length for a GPU. On a CPU, try: --set train.steps=300 model.widths=[16,32,64] model.depth=1
train:
  steps: 50000
  min_batch_size: 2  # Rounded up to a multiple of the devices; batch_size sets it exactly.
  validate_every: 5000
