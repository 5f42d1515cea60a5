"""The page for a surgeon: one HTML file with slices, a 3D view and the lesions' measures."""
