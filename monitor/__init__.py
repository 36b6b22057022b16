"""Records a CI job's resources and diagnoses its failures. Nothing in here is a public API."""
