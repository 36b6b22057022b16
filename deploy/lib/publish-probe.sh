#!/bin/bash
# publish-probe.sh VENV FOLDER: copies the installed probe to where every job can read it.
# Jobs may be running. Containers bind-mount FOLDER, so it stays, and each file in it is replaced in one step.
set -euo pipefail
umask 022
venv=$1 folder=$2

install -d -o root -g root -m 755 "$folder" "$folder/civitals_probe"
cd "$venv"/lib/python3*/site-packages/civitals/monitor/probe
for file in civitals_probe/*.py sitecustomize.py; do
  cp "$file" "$folder/.new"
  mv -f "$folder/.new" "$folder/$file"
done
for file in "$folder"/civitals_probe/*.py; do
  [ -e "${file#"$folder"/}" ] || rm "$file"
done
# Jobs can't write here, so they would compile it each time. This serves those that run the same version of Python.
"$venv/bin/python" -I -m compileall -q "$folder"
