# RAUNet's comparison of losses, and the one that the planner chooses for frames.
config: raunet_cata7
set: ["data.split={validation: [test], test: []}"]
variants:
  Cross entropy: [loss.name=cross_entropy]
  Dice: [loss.name=dice]
  CEL-Dice: [loss.name=cel_dice]
  Lovasz and cross entropy: [loss.name=lovasz_ce]
