profiles:
  - schedulerName: default
    plugins:
      CheaperRegion: {prices: {north: 2.5, west: 8}}
      Price: {weight: 2, limit: 10}
