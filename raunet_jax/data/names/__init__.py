"""What the names of cases and folders say: which are splits, and which are of one patient."""
