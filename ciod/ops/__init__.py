"""Operations on boxes and feature maps. Importing them loads no torch."""
