"""What runs inside the stack. Private: nothing here is meant to be imported by a notebook."""
