# A small Res. U-Net with entropy weights, on synthetic kidneys. Needs no download.
data:
  phantoms: {kind: renal, count: 60, shape: [64, 64, 48]}
  split: {validation: ["synthetic_01*"], test: ["synthetic_02*"]}

model: {name: resunet, widths: [16, 24, 32], depth: 1}
patches: {size: [24, 24, 24], sampling: classes}
augment: {rotation: 20, zoom: 0, intensity_share: 0}
loss: {name: cel_dice, entropy: {floor: 0.05}}
optimiser: {learning_rate: 1e-2, warmup_steps: 10}
train: {steps: 300, min_batch_size: 4}
predict: {window: [64, 64, 48]}
