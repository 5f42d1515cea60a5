# The recommended recipe for volumes, on any Decathlon or nnU-Net folder.
data:
  root:  # The folder with dataset.json.

# The planner fits the spacing, the patch, the network, the augmentation and the steps to the data,
# the devices and this time. `raunet check` shows its choices, and any setting given here wins.
budget:
  minutes:  # Unset: 10 on a CPU, and 8 hours on accelerators.
