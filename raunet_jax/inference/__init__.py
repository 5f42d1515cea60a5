"""The one predictor: from scans to masks on their own grids."""
