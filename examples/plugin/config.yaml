profiles:
  - schedulerName: default
    plugins:
      Price: {weight: 2, limit: 10}
