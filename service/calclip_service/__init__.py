"""The HTTP service and the command line of calclip."""

__version__ = "0.1.0"  # here, so that a source tree that is not installed has it too
