# KiTS23: kidneys, tumours and cysts in CT, as its challenge's three regions, planned for half a day.
data:
  root:  # The folder that holds case_00000 and the rest.
  images: "{group}/imaging.nii.gz"
  labels: "{group}/segmentation.nii.gz"
  classes: {background: 0, kidney: 1, tumour: 2, cyst: 3}
  regions: {kidney_and_masses: [kidney, tumour, cyst], masses: [tumour, cyst], tumour: [tumour]}

budget: {minutes: 720}
preprocess: {normalise: ct}
scores:  # The challenge's tolerances.
  tolerances: {kidney_and_masses: 1.033, masses: 1.133, tumour: 1.150}
  absent_scores_one: true
