"""The default method."""

from calclip.methods.linear_probe import LinearProbe


class Auto(LinearProbe):
    learns_from = ("clean", "crop", "corrupted")
