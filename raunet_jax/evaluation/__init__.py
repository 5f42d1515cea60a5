"""The one evaluator: from masks to scores."""
