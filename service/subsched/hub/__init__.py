"""The bridge to a Clusternet hub. It reads the hub's objects as events, and writes decisions to their statuses.

`bridge` ties the parts together. In: `watching` keeps the `mirror`, which the `feeder` sends on. Out: the `writer`
patches each `status` in the `order` that is safe, and the `recorder` says so in Events.
"""
