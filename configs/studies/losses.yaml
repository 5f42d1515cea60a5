# RAUNet's comparison of losses.
config: raunet_cata7
set: ["data.split={validation: [test], test: []}"]
variants:
  Cross entropy: [loss.name=cross_entropy]
  Dice: [loss.name=dice]
  CEL-Dice: [loss.name=cel_dice]
