# What /mutate writes on a pod, and nobody else may change. The same as in admission/marks.py.
labels:
  - gpuwarden.dev/queue
annotations:
  - gpuwarden.dev/claimed-milligpus
