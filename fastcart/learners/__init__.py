"""One package per family of learners, behind the protocols in `base`."""
