"""The colours of the HTML reports. Only WAITING is the colour of a state in Airflow's UI."""

BLUE, OLIVE = "#34409a", "#b3bb4f"
#: For the largest holders of a pool, and then for all the others.
HOLDERS = (BLUE, OLIVE, "#9a96f0", "#5b5b66")
WAITING = "#bdbdc4"
