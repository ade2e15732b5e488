"""What protocol.py is made of. The Python package serves a test's own functions with it too."""
