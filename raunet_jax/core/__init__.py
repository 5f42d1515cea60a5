"""What every layer shares: geometry, classes, the label encoding and errors."""
