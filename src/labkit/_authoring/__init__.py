"""The tools for authors and instructors: build, verify, the book, demos and the pins."""
