"""Applying a calibration to the seats' votes, and sparing seats. It is plain Python; `roundtable.fitting` makes one."""
