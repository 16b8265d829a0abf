# A lab of 32 GPUs that runs on monthly budgets. Each group keeps a few GPUs for notebooks, and
# borrows the rest until its GPU-hours for the month are spent. Genomics also has a grant for a week.
# `gpuwarden usage --month last --by queue,user -o csv` is the bill.
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata:
  name: genomics
spec:
  namespaces: [genomics]
  resources:
    gpu:
      quota: 2
      budget: {gpuHours: 6000, period: Month}
      grants:
        - {gpus: 8, from: "2099-03-20", until: "2099-03-27", reason: paper deadline}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata:
  name: climate
spec:
  namespaces: [climate]
  resources:
    gpu:
      quota: 4
      budget: {gpuHours: 12000, period: Month}
