# Values for ARC's gha-runner-scale-set chart. The DaemonSet finds jobs without them; they add the tests' names.
# They reach steps that run in the runner's own container, not those of a job with `container:`.
template:
  spec:
    containers:
      - name: runner
        image: ghcr.io/actions/actions-runner:latest
        command: [/home/runner/run.sh]
        env:
          - { name: PYTHONPATH, value: /opt/civitals/probe } # if the image sets one, add it after a colon
          - { name: CIVITALS_MARKS_DIR, value: /var/spool/civitals }
        volumeMounts:
          - { name: civitals-probe, mountPath: /opt/civitals/probe, readOnly: true }
          - { name: civitals-spool, mountPath: /var/spool/civitals }
    volumes:
      # With OrCreate, a runner still starts on a node that has no daemon.
      - { name: civitals-probe, hostPath: { path: /opt/civitals/probe, type: DirectoryOrCreate } }
      - { name: civitals-spool, hostPath: { path: /var/spool/civitals, type: DirectoryOrCreate } }
