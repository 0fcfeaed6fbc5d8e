"""Which task runs where and when: one module per policy."""
