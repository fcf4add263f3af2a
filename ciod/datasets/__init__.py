"""Read and write labelled data sets, and divide their classes into groups."""

from ciod.datasets.annotations import LabelFrame
from ciod.datasets.classes import count_boxes, get_class_names, select_classes
from ciod.datasets.demo import write_demo
from ciod.datasets.files.archive import is_archive
from ciod.datasets.fingerprint import fingerprint_directory
from ciod.datasets.loading import get_dataset_root, load_dataset, read_dataset
from ciod.datasets.protocols import filter_classes, split_classes
from ciod.datasets.records import Dataset
from ciod.datasets.writing import check_output, convert_dataset, write_dataset

__all__ = [
    "Dataset",
    "LabelFrame",
    "check_output",
    "convert_dataset",
    "count_boxes",
    "filter_classes",
    "fingerprint_directory",
    "get_class_names",
    "get_dataset_root",
    "is_archive",
    "load_dataset",
    "read_dataset",
    "select_classes",
    "split_classes",
    "write_dataset",
    "write_demo",
]
