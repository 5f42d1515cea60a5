# RAUNet from random weights, on a synthetic eye with instruments. Needs no download.
data:
  phantoms: {kind: instruments, count: 200, shape: [64, 96]}
  split: {validation: ["synthetic_01*"], test: ["synthetic_02*"]}

model: {name: raunet, weights: null, project: true}
augment: {spatial_share: 0, mirror: [0, 1], intensity_share: 0}
loss: {name: cel_dice, alpha: 0.3}
optimiser: {learning_rate: 1e-2, encoder_factor: 0.2, warmup_steps: 10, clip_norm: 2}
train: {steps: 120, min_batch_size: 8}
