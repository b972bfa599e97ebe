"""The size of input that calclip accepts. docs/limits.md states each figure."""

MAX_PIXELS = 120_000_000
MAX_CLASSES = 10_000
MAX_PROMPTS = 40_000  # classes x templates
MAX_TEXT_CHARACTERS = 1_000  # of one name or template; byte-pair encoding is quadratic in a word's length
MAX_LIST_CHARACTERS = 1_000_000  # of a class list in one string
MAX_TUNED_CLASSES = 1_000  # where the text tower runs for each image
