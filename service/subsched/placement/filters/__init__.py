"""Which clusters and nodes may take replicas, and how many they have room for."""
