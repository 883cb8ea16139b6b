"""`report.html`: a picture of a run, in one file that needs no network."""
