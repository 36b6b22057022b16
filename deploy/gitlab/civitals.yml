# Include this, and start a job's `before_script` or `script` with:  - !reference [.civitals, script]
# It sets nothing in any job by itself. docs/how-to/gitlab.md has an example.
spec:
  inputs:
    source:
      description: The URL of a .tar.gz of this repository, or a folder in the job that holds a checkout of it.
    report:
      description: Write civitals-report/report.json and report.html, for the job's artifacts.
      type: boolean
      default: false
    baseline:
      description: Warn of regressions against the report.json that this job kept on the default branch.
      type: boolean
      default: false
    probe:
      description: Name pytest's and unittest's tests, by adding a folder to PYTHONPATH.
      type: boolean
      default: true
    install-timeout:
      description: The seconds that fetching and installing may each take. After that, the job goes on unrecorded.
      type: number
      default: 120
---
.civitals:
  script:
    - |
      # civitals: record this job
      civitals_source="$[[ inputs.source ]]" civitals_seconds="$[[ inputs.install-timeout ]]"
      civitals_report="$[[ inputs.report ]]" civitals_baseline="$[[ inputs.baseline ]]" civitals_probe="$[[ inputs.probe ]]"
      civitals_fetch='
      import os, sys, tarfile, urllib.request
      url, folder = sys.argv[1:]
      try:
          request = urllib.request.Request(url, headers={"User-Agent": "civitals"})
          if "CI_API_V4_URL" in os.environ and url.startswith(os.environ["CI_API_V4_URL"] + "/"):
              request.add_unredirected_header("JOB-TOKEN", os.environ["CI_JOB_TOKEN"])
          with tarfile.open(fileobj=urllib.request.urlopen(request), mode="r|gz") as archive:
              archive.extraction_filter = getattr(tarfile, "data_filter", None)
              archive.extractall(folder)
          (top,) = os.listdir(folder)
          print(os.path.join(folder, top))
      except Exception as error:
          sys.exit("civitals: its source could not be fetched: " + ascii(str(error)))'
      if [ -n "${civitals_folder-}" ]; then
        echo "civitals: an earlier line has used this template already"
      elif civitals_folder=$(mktemp -d) &&
        { [ -d "$civitals_source" ] || civitals_source=$(timeout -s KILL "$civitals_seconds" \
          "${CIVITALS_PYTHON:-python3}" -I -c "$civitals_fetch" "$civitals_source" "$civitals_folder/source"); } &&
        [ -r "$civitals_source/deploy/gitlab/job.sh" ]; then
        . "$civitals_source/deploy/gitlab/job.sh" || :
      else
        echo "civitals: this job is not recorded: it needs python3, timeout, and the source of civitals"
        rm -rf "$civitals_folder" || :
        # `civitals run` still has to run its command.
        command -v civitals >/dev/null || civitals() {
          [ "${1-}" = run ] && shift || return 0
          while :; do
            case $1 in --) shift && break ;; --no-* | --*=*) shift ;; --*) shift 2 ;; *) break ;; esac
          done
          "$@"
        }
      fi
