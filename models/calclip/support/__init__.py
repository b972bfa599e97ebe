"""What methods learn from: classes, embedded labelled images, and their folds."""
