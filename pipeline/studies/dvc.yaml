# One study: dvc repro pipeline/studies/dvc.yaml:study@table_5_3
vars:
  # Each study's name, with the section of this directory's params.yaml that it reads.
  - studies:
      tables_3: generator
      table_5_1: ppca_detector
      table_5_2: fine_tuning
      table_5_3: ppca_detector
      table_5_4: ppca_detector
      table_5_5: ppca_detector
      table_5_6: ppca_detector
      izsd_steps: izsd

stages:
  study:
    foreach: ${studies}
    do:
      wdir: ../..
      cmd: python -m pipeline.studies ${key}
      deps:
        # The samples, the groups and the hash of ciod's code.
        - data/index
      params:
        - backbone
        - proposals
        - ridge
        - ppca
        - anchors
        - open_world
        - pipeline/studies/params.yaml:
            - ${item}
            - sources
      outs:
        - reports/studies/${key}:
            cache: false
