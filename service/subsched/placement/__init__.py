"""Where replicas go. `solve` turns a `Problem` into an `Outcome`, and changes nothing."""
