# Written by `make generate`. Do not edit.
- name: train
  value: 50
  description: Training and batch work. Preemptible.
- name: build-preemptible
  value: 75
  description: Interactive work that may borrow. Preemptible.
- name: build
  value: 100
  description: Notebooks and other interactive work. Non-preemptible.
- name: inference
  value: 125
  description: Serving. Non-preemptible.
