"""The command line: parsing, printing and exit statuses. The work is in `workflows`."""
