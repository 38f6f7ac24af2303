# Runs the exporter on every node. See docs/deploying.md.
apiVersion: v1
kind: Namespace
metadata:
  name: tapstat
  labels:
    # The two stricter Pod Security levels forbid hostPID and SYS_ADMIN.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tapstat
  namespace: tapstat
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tapstat
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tapstat
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "19435"
    spec:
      hostPID: true # the VMs are in other pods
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      tolerations:
        - operator: Exists
      containers:
        - name: tapstat
          image: tapstat:0.1.0 # replace it with the name that you pushed
          command: [tapstat, serve, --listen, "0.0.0.0:19435"]
          ports:
            - name: http
              containerPort: 19435
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN # eBPF and uprobes
                - SYS_PTRACE # the memory, files and control channel of a VM
                - DAC_READ_SEARCH # /proc/PID of a VM that another user runs
                - LEASE # keeps another user from cutting a file short while it is read
            seccompProfile:
              type: RuntimeDefault
            # A runtime's default profiles let a container trace only what has the same profile.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
