"""Making sense of a folder: guessing its layout, finding inputs, and pairing masks with truths."""
