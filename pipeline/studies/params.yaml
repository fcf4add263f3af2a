# docs/results.md explains each study. The data set and the groups are those of ../../params.yaml.

# The proposal sources that Tables 3.2 and 5.5 compare.
sources:
  # One with empty weights is not measured. `default` lets its library fetch them.
  weights:
    detr: default
    grounding_dino:
    mask_rcnn:
    rpn:
  slow_images: 100  # validation images for selective search and EdgeBoxes; empty: all
  slow_side: 384

# Tables 3.1 and 3.2 take the backbone and `anchors` from the main parameters.
generator:
  train_images: 250  # empty: all

# Tables 5.1 and 5.3 to 5.6 start from the preset `dissertation`, with these changes.
ppca_detector:
  settings: {proposals.source: detr}
  points: [0, 4, 5, 6, 7, 14, 25]
  components: [1, 5, 10, 20, 50, 80, 100, 120, 150, 200]
  orders: 3

# Table 5.2, scaled down for a CPU. Full size is depth 50, 256 channels, side 800 and 512 regions.
fine_tuning:
  depth: 18
  weights: timm/resnet18.a1_in1k
  channels: 64
  side: 256
  regions: 48
  first_epochs: 5
  first_rate: 0.005
  later_epochs: 2
  later_rate: 0.002

# docs/open-world.md explains these, and how alpha, gamma and delta were tuned.
izsd:
  alpha: 1
  gamma: 0.00003
  memory: 50
  delta: 0.8
  epochs: 8
