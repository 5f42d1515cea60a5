# Kidneys and the organs beside them in MRI, planned for a few minutes on a CPU.
data:
  root:  # A Decathlon or nnU-Net folder.

budget: {minutes: 5.5}
