# The Res. U-Net with multi-scale entropy, as in its paper (doi 10.1007/978-3-030-00937-3_52).
# Its widths, the amount of rotation and the prediction window are ours.
data:
  root:  # A Decathlon or nnU-Net folder of arterial-phase CT. Five folds give the paper's 400:100.
  classes: {background: 0, parenchyma: 1, artery: 2, vein: 3, collecting_system: 4, mass: 5}

model: {name: resunet, widths: [32, 64, 128, 256], depth: 1}
preprocess: {normalise: ct, spacing: [0.757, 0.757, 0.906]}
patches: {size: [67, 67, 67], sampling: classes}
augment: {rotation: 30, zoom: 0, spatial_share: 1, intensity_share: 0}
loss:
  name: cross_entropy
  entropy: {sigmas: [1, 2, 4, 8, 16, 32, 64, 128, 256], floor: 0}
optimiser: {learning_rate: 2.5e-4, scale_with_batch: true, schedule: exponential, decay: 0.04}
train: {steps: 5000, min_batch_size: 12, validate_every: 5000}
predict: {window: [128, 128, 128], overlap: 0.25}
