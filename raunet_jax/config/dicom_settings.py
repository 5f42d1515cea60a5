"""`data.dicom`: a hospital's export."""

from raunet_jax.core.settings import Settings


class DicomSettings(Settings):
    """DICOM series under `data.root`, and the SEG or RTSTRUCT files that label them."""

    labels: str | tuple[str, ...] | None = None
    """Which label files to use, such as one rater's: `SEG` or `RTSTRUCT`, an author, a description,
    or a path under `root`. `*` is a wildcard, and a list means any of them. Unset: all."""
    newest: bool = False
    """Where files of one series have a segment in common, take the newest. If not, they are
    refused. Files with different segments are always read together."""
    other_series: bool = False
    """Where the series that labels name is missing, take one with their frame of reference. That
    is right if an anonymiser has changed the UIDs, but in another phase the organs have moved."""
    skip_unpaired: bool = False
    """Leave out patients without labels, and labels without their series. If not, they are
    refused."""
