"""What a notebook touches: the lab object, runs, the %%dag magic and plots."""
