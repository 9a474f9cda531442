"""Choosing victims. Evicting them is the engine's work."""
