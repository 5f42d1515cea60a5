# KiPA22: a kidney, its vessels and its tumour in CT angiography, with the recommended recipe.
data:
  root:  # The folder that holds image/ and label/.
  images: "image/{name}.nii.gz"
  labels: "label/{name}.nii.gz"
  classes: {background: 0, vein: 1, kidney: 2, artery: 3, tumour: 4}

preprocess: {normalise: ct}
model: {name: unet, widths: [32, 64, 128, 256, 320], strided: true, deep_supervision: true}
augment: {mirror: [0, 1, 2]}
loss: {name: cel_dice, alpha: 0.5}
optimiser: {learning_rate: 2e-3, warmup_steps: 200, weight_decay: 0.05, clip_norm: 12}
train: {steps: 100000, min_batch_size: 2, validate_every: 20000}
