"""`civitals why`: reruns the tests of a finding, to find the line at fault or to check a fix."""
