"""Where replicas go: plugins, division, preemption. It plans, and changes nothing."""
