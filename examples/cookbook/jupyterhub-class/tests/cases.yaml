apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: each-student-gets-one-gpu
spec:
  steps:
    - user: &hub system:serviceaccount:jupyterhub:hub
      pod: &notebook
        name: first
        namespace: jupyterhub
        gpus: 1
        priorityClass: build
        labels: {component: singleuser-server, hub.jupyter.org/username: bo}
      expect: {queue: class, user: bo}
    - user: *hub
      pod: {<<: *notebook, name: second}
      expect: {denied: [quota], message: user "bo" has 1 in use}
    # The label counts only when a service account creates the pod.
    - user: bo
      pod: {<<: *notebook, name: borrowed-name, labels: {hub.jupyter.org/username: cy}}
      expect: {denied: [quota], user: bo}
    - user: *hub
      pod: {<<: *notebook, name: classmate, labels: {hub.jupyter.org/username: cy}}
      expect: {user: cy}
    - finish: first
    - user: *hub
      pod: {<<: *notebook, name: second}
---
apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: notebooks-go-to-the-class-and-other-pods-do-not
spec:
  steps:
    - user: ada
      pod: {namespace: student-ada, gpus: 1, labels: {component: singleuser-server}}
      expect: {queue: class, user: ada}
    - user: ada
      pod: {namespace: student-ada, gpus: 2}
      expect: {queue: thesis}
