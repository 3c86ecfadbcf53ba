"""What the user chooses. Imports no NumPy, so that help is quick."""
