{
 "optimiser": {
  "learning_rate": 0.03,
  "warmup_steps": 3
 },
 "train": {
  "steps": 80,
  "batch_size": 4,
  "log_every": 5,
  "validate_every": 40
 },
 "data": {
  "root": "data",
  "images": "{group}/images/{name}.png",
  "labels": "{group}/masks/{name}.png",
  "classes": {
   "background": 0,
   "instrument": 255
  },
  "split": {
   "validation": [
    "case3"
   ]
  }
 },
 "model": {
  "name": "unet",
  "widths": [
   4,
   8
  ],
  "depth": 1,
  "strided": true,
  "deep_supervision": true
 },
 "preprocess": {
  "size": [
   24,
   32
  ]
 },
 "augment": {
  "mirror": [
   0,
   1
  ],
  "spatial_share": 0
 },
 "predict": {
  "mirror": true
 }
}