# One daemon on each node that runs CI jobs. Build deploy/Dockerfile, push it, and put its name under `image`.
# docs/how-to/kubernetes.md has the rest.
apiVersion: v1
kind: Namespace
metadata:
  name: civitals
  labels:
    pod-security.kubernetes.io/enforce: privileged # the other levels forbid hostPID and hostPath
---
# GKE admits a priority class of the system's only in a namespace that has a quota for it.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: civitals
  namespace: civitals
spec:
  hard:
    pods: "100000" # one for each node
  scopeSelector:
    matchExpressions:
      - { scopeName: PriorityClass, operator: In, values: [system-node-critical] }
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: civitals
  namespace: civitals
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: civitals
  template:
    metadata:
      labels:
        app.kubernetes.io/name: civitals
    spec:
      nodeSelector:
        civitals/record: "true" # kubectl label node NAME civitals/record=true
      tolerations:
        - operator: Exists # runners' nodes are often tainted
      priorityClassName: system-node-critical # not evicted when the node is short of memory
      hostPID: true # to see the jobs
      hostNetwork: true # the kernel reports exit statuses only there
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service called civitals would set CIVITALS_* variables
      containers:
        - name: civitals
          image: registry.example.com/civitals:0.1.0
          env:
            - name: NODE_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
            # Whoever can reach the node, jobs included, can read the metrics. On IPv6, put it in brackets.
            - name: CIVITALS_LISTEN
              value: $(NODE_IP):10946
            # NVIDIA's runtime then adds the GPUs and NVML, and no GPU is reserved. Other runtimes ignore these.
            - { name: NVIDIA_VISIBLE_DEVICES, value: all }
            - { name: NVIDIA_DRIVER_CAPABILITIES, value: utility }
          ports:
            - name: metrics
              containerPort: 10946
          readinessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
          # Patient, because a node that is short of memory is slow, and that is when the recording matters.
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests:
              cpu: 50m
              memory: 256Mi
          securityContext:
            # The device cgroup keeps /dev/kmsg from any pod that isn't privileged. Without the kernel's
            # log, OOM kills are still known from the cgroups' counters. To have it, set `privileged: true`:
            # the entrypoint leaves the daemon the same four capabilities either way.
            privileged: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            appArmorProfile: # Kubernetes 1.30 and later
              type: Unconfined # the default profile hides the processes of the host and of privileged pods
            capabilities:
              drop: [ALL]
              add:
                # The daemon's. systemd/civitals.service says what each is for.
                - SYS_PTRACE
                - DAC_READ_SEARCH
                - SYSLOG
                - NET_ADMIN
                # Only the entrypoint's: the folders, the limits, the host's cgroup namespace, and leaving root.
                - CHOWN
                - FOWNER
                - SYS_RESOURCE
                - SYS_ADMIN
                - SETUID
                - SETGID
                - SETPCAP
          volumeMounts:
            - { name: data, mountPath: /var/lib/civitals }
            - { name: runtime, mountPath: /run/civitals }
            - { name: spool, mountPath: /var/spool/civitals }
            - { name: probe, mountPath: /opt/civitals/probe }
            - { name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true }
            # The journal, where the kubelet tells of evictions.
            - { name: logs, mountPath: /var/log, readOnly: true }
            - { name: volatile-logs, mountPath: /run/log, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: data, hostPath: { path: /var/lib/civitals, type: DirectoryOrCreate } }
        - { name: runtime, hostPath: { path: /run/civitals, type: DirectoryOrCreate } }
        - { name: spool, hostPath: { path: /var/spool/civitals, type: DirectoryOrCreate } }
        # Not under /opt, which is read-only on Container-Optimized OS.
        - { name: probe, hostPath: { path: /var/lib/civitals-probe, type: DirectoryOrCreate } }
        - { name: cgroups, hostPath: { path: /sys/fs/cgroup, type: Directory } }
        # Not /var/log/journal itself: to create that would make the node keep its journal on disk.
        - { name: logs, hostPath: { path: /var/log, type: Directory } }
        - { name: volatile-logs, hostPath: { path: /run/log, type: DirectoryOrCreate } }
        - { name: tmp, emptyDir: {} }
