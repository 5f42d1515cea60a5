import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that `RAUNET_DATA` names."""
    if "RAUNET_DATA" not in os.environ:
        pytest.skip("RAUNET_DATA is not set")
    return Path(os.environ["RAUNET_DATA"])
