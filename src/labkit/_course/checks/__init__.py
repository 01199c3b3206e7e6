"""One module per lab, named after it, with its exercises in `EXERCISES`."""
