"""Parsers of values, shapes, JSON, XML and CSV that the formats share."""
