# Values for the gitlab-runner chart. The DaemonSet finds jobs without them; they add the tests' names.
runners:
  config: |
    [[runners]]
      # This runs in the job's own shell. `environment` would replace the PYTHONPATH of the job's image.
      pre_build_script = '''
        export PYTHONPATH="/opt/civitals/probe${PYTHONPATH:+:$PYTHONPATH}" CIVITALS_MARKS_DIR=/var/spool/civitals
      '''
      [[runners.kubernetes.volumes.host_path]]
        name = "civitals-probe"
        host_path = "/opt/civitals/probe"
        mount_path = "/opt/civitals/probe"
        read_only = true
      [[runners.kubernetes.volumes.host_path]]
        name = "civitals-spool"
        host_path = "/var/spool/civitals"
        mount_path = "/var/spool/civitals"
