"""Which subscriptions a change concerns: the waiting that it may let fit, and the placed that it disturbs."""
