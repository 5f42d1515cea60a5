# KiPA22: a kidney, its vessels and its tumour in CT angiography, planned for half a day.
data:
  root:  # The folder that holds image/ and label/.
  images: "image/{name}.nii.gz"
  labels: "label/{name}.nii.gz"
  classes: {background: 0, vein: 1, kidney: 2, artery: 3, tumour: 4}

budget: {minutes: 720}
preprocess: {normalise: ct}
