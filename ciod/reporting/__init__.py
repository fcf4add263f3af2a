"""Output for people: the HTML report, images with their detections, and terminal tables."""
