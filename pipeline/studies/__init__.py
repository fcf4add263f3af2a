"""The entry point of this directory's dvc.yaml. The studies themselves are in `ciod.studies`."""
