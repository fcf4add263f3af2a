# docs/pipeline.md shows the graph.
#
# `index` always runs, and is quick. It writes small files that change only when images, labels,
# weights or ciod's code do. The other stages depend on those, and not on the data set itself.
stages:
  index:
    cmd: python -m pipeline.index
    always_changed: true
    outs:
      - data/index

  proposals:
    cmd: python -m pipeline.proposals
    deps:
      - data/index/proposals.json
    outs:
      - data/proposals
      - data/meanings

  features:
    cmd: python -m pipeline.features
    deps:
      - data/index/features.json
    params:
      - backbone
    outs:
      - data/features
      - data/views
      - data/pyramid
      - data/features.json

  raves:
    foreach: ${groups}
    do:
      cmd: python -m pipeline.raves ${key}
      deps:
        - data/index/learning.json
        - data/index/groups/${key}.json
        - data/index/plans/${key}.json
        # Names the backbone and not the images, so new images leave other groups alone.
        - data/features.json
      outs:
        - data/raves/${key}.safetensors

  heads:
    cmd: python -m pipeline.heads
    deps:
      - data/index/detecting-code.json
      - data/index/steps.json
      - data/index/solving.json
      - data/raves
    outs:
      - data/heads

  candidates:
    cmd: python -m pipeline.candidates
    deps:
      - data/index/detecting-code.json
      - data/index/proposals.json
      - data/features.json
      - data/proposals
      - data/heads
    params:
      - proposals
      - classifier
      - anchors
    outs:
      - data/candidates

  model:
    cmd: python -m pipeline.model
    deps:
      - data/index/detecting-code.json
      - data/index/steps.json
      - data/index/learning-params.json
      - data/raves
      - data/heads
    params:
      - backbone
      - proposals
      - ridge
      - ppca
      - open_world
      - classifier
      - anchors
    outs:
      - data/model

  export:
    cmd: python -m pipeline.export
    deps:
      - data/index/exporting.json
      - data/model
    outs:
      - data/export

  evaluate:
    cmd: python -m pipeline.evaluate
    deps:
      - data/index/detecting-code.json
      - data/index/reporting-code.json
      - data/index/validation.json
      - data/index/new-classes.json
      - data/candidates
      - data/meanings
      - data/model
    params:
      - detect
    outs:
      - data/pictures.json
      - reports/index.html
      - reports/summary.txt
      - reports/plots
      - reports/metrics.json:
          cache: false
    # Each value of a metrics file is a column of `dvc exp show`, so this one has only the means.
    metrics:
      - reports/main-metrics.json:
          cache: false

  # The only outputs with image pixels. With `cache: false` DVC never pushes them, and
  # reports/.gitignore keeps them out of git. Each machine draws them from its own images.
  pictures:
    cmd: python -m pipeline.pictures
    deps:
      - data/index/reporting-code.json
      - data/pictures.json
    outs:
      - reports/crops:
          cache: false
      - reports/detections:
          cache: false

plots:
  - Accuracy by step:
      x: step
      y:
        reports/plots/steps.json: [ap50, ap]
  - Forgetting:
      template: pipeline/heat_map.json
      x: group
      y:
        reports/plots/forgetting.json: step
  - AP50 by class:
      template: bar_horizontal
      x: ap50
      y:
        reports/plots/classes.json: class
