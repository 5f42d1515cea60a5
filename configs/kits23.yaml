# KiTS23: kidneys, tumours and cysts in CT, with the recommended recipe.
data:
  root:  # The folder that holds case_00000 and the rest.
  images: "{group}/imaging.nii.gz"
  labels: "{group}/segmentation.nii.gz"
  classes: {background: 0, kidney: 1, tumour: 2, cyst: 3}

# The median scan has slices too thick for small tumours.
preprocess: {normalise: ct, spacing: [0.78, 0.78, 1.0]}
model: {name: unet, widths: [32, 64, 128, 256, 320], strided: true, deep_supervision: true}
augment: {mirror: [0, 1, 2]}
loss: {name: cel_dice, alpha: 0.5}
optimiser: {learning_rate: 2e-3, warmup_steps: 200, weight_decay: 0.05, clip_norm: 12}
scores:  # The challenge's regions and tolerances.
  regions: {kidney_and_masses: [kidney, tumour, cyst], masses: [tumour, cyst]}
  mean_of: [kidney_and_masses, masses, tumour]
  tolerances: {kidney_and_masses: 1.033, masses: 1.133, tumour: 1.150}
  absent_scores_one: true
train: {steps: 100000, min_batch_size: 2, validate_every: 20000}
