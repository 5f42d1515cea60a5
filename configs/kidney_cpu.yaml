# Kidneys and the vessels beside them in CT, planned for a few minutes on a CPU.
data:
  root:  # A Decathlon or nnU-Net folder.

# The device is named, so that every machine makes the same plan. With AVX2 alone it takes longer.
budget: {minutes: 5.5, device: CPU with AVX-512, devices: 2}
