# RAUNet as in its paper (Ni et al., 2019), for the Cata7 layout. The paper gives no amounts for
# its rotation, shift and flip; those here are ours.
data:
  root:  # The folder that holds train/ and test/.
  images: "{split}/images/{name}.png"
  labels: "{split}/labels/{name}.png"
  classes:
    background: 0
    primary_incision_knife: 20
    secondary_incision_knife: 40
    viscoelastic_cannula: 60
    capsulorhexis_forceps: 80
    micromanipulator: 100
    lens_hook: 120
    aspiration_handpiece: 140
    implant_injector: 160
    phacoemulsifier_handpiece: 180
    bonn_forceps: 200
  # The paper trains on all of train/. Score test/ afterwards, with predict and evaluate.
  # Its frames' names tell no video, so any folds of train/ are drawn frame by frame.
  split: {validation: [], independent_frames: true}

model: {name: raunet}
preprocess: {size: [544, 960], crop_borders: false}
augment: {rotation: 30, zoom: 0, shift: 0.1, spatial_share: 1, mirror: [0, 1], intensity_share: 0}
loss: {name: cel_dice, alpha: 0.2}
optimiser: {learning_rate: 4e-5, schedule: step, decay: 0.8, decay_epochs: 30}
train: {epochs: 200, min_batch_size: 8}
