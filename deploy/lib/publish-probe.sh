#!/bin/bash
# publish-probe.sh VENV FOLDER: copies the installed probe to where every job can read it.
# Jobs may be running. Containers bind-mount FOLDER, so it stays, and each file in it is replaced in one step.
set -euo pipefail
umask 022
venv=$1 folder=$2

install -d -o root -g root -m 755 "$folder" "$folder/civitals_probe"
cd "$venv"/lib/python3*/site-packages/civitals/monitor/probe
new=$(mktemp -d -p "$folder")
cp -r civitals_probe sitecustomize.py "$new"
mv -f "$new"/civitals_probe/*.py "$folder/civitals_probe"
mv -f "$new/sitecustomize.py" "$folder"
rm -r "$new"
for file in "$folder"/civitals_probe/*.py; do
  [ -e "${file#"$folder"/}" ] || rm "$file"
done
# Jobs can't write here, so they would compile it each time. This serves those that run the same version of Python.
"$venv/bin/python" -I -m compileall -q "$folder"
