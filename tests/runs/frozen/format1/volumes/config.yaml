{
 "optimiser": {
  "learning_rate": 0.03,
  "warmup_steps": 3,
  "average": 0.9,
  "clip_norm": 2
 },
 "train": {
  "steps": 80,
  "batch_size": 4,
  "log_every": 5,
  "validate_every": 40
 },
 "data": {
  "root": "data",
  "images": "{group}/ct.nii.gz",
  "labels": "{group}/seg.nii.gz",
  "classes": {
   "background": 0,
   "kidney": 10,
   "vessel": [
    20,
    30,
    40
   ],
   "mass": 50
  },
  "split": {
   "validation": [
    "case3"
   ]
  }
 },
 "model": {
  "name": "resunet",
  "widths": [
   4,
   6
  ],
  "depth": 1
 },
 "preprocess": {
  "spacing": [
   7,
   7,
   9
  ]
 },
 "patches": {
  "size": [
   12,
   12,
   9
  ],
  "sampling": "classes"
 },
 "augment": {
  "intensity_share": 0
 },
 "loss": {
  "entropy": {
   "sigmas": [
    1,
    2
   ]
  }
 },
 "predict": {
  "overlap": 0.25,
  "min_size": 1000
 },
 "scores": {
  "regions": {
   "organ": [
    "kidney",
    "mass"
   ]
  },
  "tolerance": 5
 }
}