"""`data.dicom`: a hospital's export."""

from raunet_jax.core.settings import Settings


class DicomSettings(Settings):
    """DICOM series under `data.root`, and the SEG or RTSTRUCT files that label them."""
