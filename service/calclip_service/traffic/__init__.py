"""Send labelled images to a running service, as its clients would."""
