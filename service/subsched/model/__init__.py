"""Wire types, quantities, selectors and decoding."""
