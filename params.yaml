# docs/parameters.md explains each key. An empty value means the default.

data:
  path:        # a data set's directory or file; empty: the synthetic demo set
  images:      # the directory of the images, if they are apart from the labels
  train:       # a split's name
  validation:  # a split's name
  label_frame: # upright or stored: whether boxes were drawn with the EXIF orientation applied
  ignored_classes: []  # labelled classes that are in no group on purpose
  demo_seed: 0

backbone:
  name: dinov2  # dinov2, dinov2_base, clip_resnet, clip_vit or faster_rcnn
  weights:      # a hub name or a local directory
  min_side: 518 # with both defaults, a group of small objects chooses a larger size
  max_side: 644

proposals:
  source: auto  # or detr, grounding_dino, mask_rcnn, anchors, rpn, selective_search, edge_boxes, none
  weights:      # a hub name or a local directory
  side:         # the long side; empty: the source's default
  prompt: generic
  boxes:
  min_objectness: 0
  dense_boxes:  # how many of the heads' own boxes are refined; empty: 150

learning:
  max_views:  # the most views of each image of a small group; empty: no limit

crops:
  enabled: true  # the second stage
  weights:       # a hub name or a local directory

ridge:
  lambda: 700

ppca:
  npc: 20
  lambda: 0.002

detect:
  unseen: []      # classes to find by their names alone
  unknown: false  # also find objects of no known class

export:
  onnx: false  # also write data/export/detector.onnx

open_world:
  weights:  # CLIP's, as a hub name or a local directory
  false_unknowns: 0.1

classifier:
  method: default  # or dissertation, which reads the keys below
  points: 5
  cutoff:
  nms_iou: 0.5

# Read when proposals.source is anchors.
anchors:
  sizes: 1
  min_side: 200
  max_side: 800
  padding: false
  min_ratio: 0.2
  max_ratio: 15
  positive_iou: 0.7
  negative_iou: 0.2
  nms_iou: 0.6
  lambda: 0.1
  selection: default  # or dissertation
  strategy: proportional  # proportional, pair or nelder_mead
  alpha:

# The classes that each step learns, in order.
groups:
  g1: [circle, star]
  g2: [ring, square]
  g3: [burst, frame]
