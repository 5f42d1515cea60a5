# The Res. U-Net's comparison: a plain U-Net, deep supervision, the residual graph, and entropy.
config: resunet_renal
variants:
  U-Net: [model.name=unet, model.strided=true, model.deep_supervision=false, &plain "loss={name: cross_entropy}"]
  U-Net with deep supervision: [model.name=unet, model.strided=true, model.deep_supervision=true, *plain]
  Res. U-Net: [model.name=resunet, *plain]
  Res. U-Net with entropy: [model.name=resunet, "loss={name: cross_entropy, entropy: {floor: 0}}"]
