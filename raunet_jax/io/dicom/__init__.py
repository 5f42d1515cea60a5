"""DICOM as hospitals export it: folders and zips of series, with SEG and RTSTRUCT files as labels.

`marks`, `entries`, `contents`, `catalogue` and `choice` find the series, and `series` reads one.
Every slice, be it a file or one frame of a file, has its own position and rescale, and all go
through the same checks and ordering. SimpleITK's readers ignore those of a frame, give a series
its first slice's type, and drop the shear of a tilted gantry, so pydicom reads the headers.

`segmentation` and `structure_set` read labels as flat `sheets`, which `drawing` puts on a grid.
"""
