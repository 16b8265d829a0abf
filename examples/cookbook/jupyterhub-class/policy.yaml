# A course on JupyterHub that shares 8 GPUs, one for each student. The hub labels each notebook with
# its user, so `gpuwarden top --by user` names the students.
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata:
  name: class
spec:
  # The hub's namespace, and the students' own. A team's queue that names one exactly stays its default.
  namespaces: [jupyterhub, "student-*"]
  # Of the jobs that wait, those of the student with the fewest GPUs start first.
  ordering: Fair
  resources:
    gpu:
      quota: 8
      perUser: {limit: 1}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata:
  name: thesis
spec:
  namespaces: [student-ada]
  resources:
    gpu: {quota: 2}
---
apiVersion: gpuwarden.dev/v1
kind: Policy
metadata:
  name: class
spec:
  rules:
    # Also in a namespace that has a queue of its own, notebooks use the course's GPUs.
    - name: notebooks
      match:
        gpu: true
        namespaces: [jupyterhub, "student-*"]
        labels: {component: singleuser-server}
      queue: {default: class}
---
# A student's Jobs count towards the same limit as their notebook, if both have the same user name.
apiVersion: gpuwarden.dev/v1
kind: Settings
metadata:
  name: default
spec:
  users: {annotateWorkloads: true}
