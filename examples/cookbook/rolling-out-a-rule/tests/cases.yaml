apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: it-warns-everyone-but-the-excused
spec:
  steps:
    - pod: {container: &latest {image: "trainer:latest"}}
      expect: {warned: [images/pinned], warning: "pin trainer:latest to a version"}
    - pod: {namespace: nightly, container: *latest}
      expect: {warned: [], excused: [images/pinned]}
    - time: "2099-01-01T00:00:00Z"
      pod: {namespace: nightly, container: *latest}
      expect: {warned: [images/pinned], excused: []}
