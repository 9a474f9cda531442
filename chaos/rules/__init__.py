"""The rules for moves and their causes, as the fault simulation and the chaos test both judge them."""
