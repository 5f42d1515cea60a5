# The recommended recipe for frames. `raunet init FOLDER` writes it with the data section filled in.
data:
  root:  # The folder that holds one folder per video.
  images: "{group}/images/{name}.*"
  labels: "{group}/masks/{name}.*"

model:
  name: raunet  # Downloads ImageNet weights; `weights:` takes a local .safetensors file, or null.
  attention: none  # Highest in the `attention` study. For AAM: `attention: aam`, `project: true`.

# Frames are resized to their median size. To choose: preprocess: {size: [HEIGHT, WIDTH]}
augment:
  shift: 0.05
  mirror: [0, 1]  # 0 is up-down and 1 left-right. A flip that swaps two classes is refused.
  colour: 0.05

loss:
  name: cel_dice
  alpha: 0.4

optimiser:
  learning_rate: 1e-3
  encoder_factor: 0.15
  warmup_steps: 200
  clip_norm: 2

# A length for a GPU. On a CPU, try: --set train.steps=200 preprocess.size=[128,160]
train:
  steps: 20000
  min_batch_size: 8  # Rounded up to a multiple of the devices; batch_size sets it exactly.
